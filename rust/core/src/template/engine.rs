//! A template that runs in minijinja where that gives Jinja2's text, and else in Jinja2.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value};

use super::fault::{Stop, fails};
use super::json_writer::to_json;
use super::spelling::write_str;
use crate::{Error, Result};

/// Jinja2, through Python.
pub trait Sandbox: Send + Sync {
    /// `Ok(Err(why))` when the template fails on this context.
    fn render(&self, context_json: &str) -> Result<Result<String, String>>;
}

pub struct Template {
    native: Result<Environment<'static>, String>,
    sandbox: Box<dyn Sandbox>,
}

#[derive(Debug)]
pub struct Rendered {
    pub text: String,
    pub through_sandbox: bool,
}

#[derive(Debug)]
pub enum RenderError {
    /// The message of `raise_exception`, another error of the template, or a bound exceeded.
    Record(String),
    Host(Error),
}

impl Template {
    pub fn new(source: &str, _date: Option<&str>, sandbox: Box<dyn Sandbox>) -> Result<Self> {
        let mut env = Environment::new();
        let syntax = SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build();
        env.set_syntax(syntax.expect("the default delimiters"));
        env.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        env.add_filter("tojson", |value: &Value| to_json(value));
        env.add_test("iterable", |value: &Value| {
            !value.is_none() && value.try_iter().is_ok()
        });
        env.add_function("raise_exception", |why: String| fails::<Value>(why));
        env.add_function("strftime_now", |_: String| super::fault::unsure::<Value>());
        env.set_formatter(|out, _, value| {
            let mut text = String::new();
            write_str(&mut text, value, usize::MAX)?;
            Ok(out.write_str(&text)?)
        });
        let tags = fancy_regex::Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})");
        let source = tags
            .expect("a pattern")
            .replace_all(source, "${1}with${2}")
            .into_owned();
        let native = env
            .add_template_owned("chat", source)
            .map(|()| env)
            .map_err(|e| e.to_string());
        Ok(Self { native, sandbox })
    }

    pub fn refusal(&self) -> Option<&str> {
        self.native.as_ref().err().map(String::as_str)
    }

    pub fn render(&self, context: &Value) -> Result<Rendered, RenderError> {
        if let Ok(env) = &self.native {
            match env
                .get_template("chat")
                .and_then(|template| template.render(context))
            {
                Ok(text) => {
                    return Ok(Rendered {
                        text,
                        through_sandbox: false,
                    });
                }
                Err(error) if Stop::of(&error) == Stop::Certain => {
                    return Err(RenderError::Record(
                        error.detail().unwrap_or("undefined value").into(),
                    ));
                }
                Err(_) => {}
            }
        }
        let verdict = self
            .sandbox
            .render(&to_json(context))
            .map_err(RenderError::Host)?;
        Ok(Rendered {
            text: verdict.map_err(RenderError::Record)?,
            through_sandbox: true,
        })
    }
}
