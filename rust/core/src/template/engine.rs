//! A template that runs in minijinja where that gives Jinja2's text, and else in Jinja2.

use chrono::NaiveDate;
use minijinja::{Environment, ErrorKind, Output, Value};

use super::bounds::{RenderBounds, check_size, count_printed, value_limit};
use super::builtins::{OPERATORS, filter, method};
use super::date::{DEFAULT_DATE, parse_date, strftime};
use super::expressions::METHOD_PREFIX;
use super::fault::{Outcome, Stop, TOO_LARGE, fails, unsure};
use super::json_writer::to_json;
use super::making::range;
use super::predicates::predicate;
use super::scalars::string;
use super::source::{Refusable, normalized, unreadable};
use super::statements::rewritten;
use crate::{Error, Result};

const NAME: &str = "chat";
/// About 50 calls of macros, one within another. Deeper ones are left to Jinja2.
const RECURSION_LIMIT: usize = 300;
/// Reading a template recurses as deeply as it nests.
const LOADING_STACK_BYTES: usize = 64 << 20;
const MAX_SOURCE_BYTES: usize = 128 << 10;

/// Jinja2, through Python.
pub trait Sandbox: Send + Sync {
    /// `Ok(Err(why))` when the template fails on this context.
    fn render(&self, context_json: &str) -> Result<Result<String, String>>;
}

pub struct Template {
    native: Refusable<NativeTemplate>,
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
    /// `date` is YYYY-MM-DD, and is all that `strftime_now` ever sees.
    pub fn new(source: &str, date: Option<&str>, sandbox: Box<dyn Sandbox>) -> Result<Self> {
        let date = parse_date(date.unwrap_or(DEFAULT_DATE))?;
        let native = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(LOADING_STACK_BYTES);
            let loading = thread.spawn_scoped(scope, || NativeTemplate::new(source, date));
            let loaded = loading.map_err(|_| Error::OutOfMemory)?.join();
            Ok::<_, Error>(loaded.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        Ok(Self { native, sandbox })
    }

    /// Why every rendering goes through the sandbox, if so.
    pub fn refusal(&self) -> Option<&str> {
        self.native.as_ref().err().map(String::as_str)
    }

    /// `context` is a map of the template's variables.
    pub fn render(&self, context: &Value) -> Result<Rendered, RenderError> {
        if let Ok(native) = &self.native {
            match native.render(context) {
                Ok(text) => {
                    return Ok(Rendered {
                        text,
                        through_sandbox: false,
                    });
                }
                Err(error) if matches!(Stop::of(&error), Stop::Certain | Stop::Bound) => {
                    return Err(RenderError::Record(cause(&error).into()));
                }
                Err(_) => {}
            }
        }
        let verdict = self.sandbox.render(&to_json(context));
        let text = verdict
            .map_err(RenderError::Host)?
            .map_err(RenderError::Record)?;
        if text.len() > RenderBounds::of(context).value_bytes {
            return Err(RenderError::Record(TOO_LARGE.into()));
        }
        Ok(Rendered {
            text,
            through_sandbox: true,
        })
    }
}

fn cause(error: &minijinja::Error) -> &str {
    match error.kind() {
        ErrorKind::OutOfFuel => "the template takes too long",
        ErrorKind::UndefinedError => "the template looks into an undefined value",
        _ => error.detail().unwrap_or_default(),
    }
}

struct NativeTemplate {
    env: Environment<'static>,
    /// A context that has one of these is left to Jinja2.
    reserved: Vec<String>,
}

impl NativeTemplate {
    fn new(source: &str, date: NaiveDate) -> Refusable<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err("it is longer than 128 KiB".into());
        }
        let source = normalized(source)?;
        let template = rewritten(&source)?;
        let used = template.expressions;

        let mut env = Environment::empty();
        env.set_fuel(Some(RenderBounds::USUAL.fuel));
        env.set_recursion_limit(RECURSION_LIMIT);
        env.set_formatter(|out, _, value| print(out, value));
        env.add_function("range", range);
        env.add_function("raise_exception", raise_exception);
        env.add_function("strftime_now", move |args: &[Value]| strftime(date, args));
        // Their usual calls are rewritten.
        for name in ["dict", "namespace"] {
            env.add_function(name, |_: &[Value]| unsure::<Value>());
        }
        for (name, operator) in OPERATORS {
            env.add_filter(*name, *operator);
        }
        for name in used.filters {
            env.add_filter(name.to_owned(), filter(name).expect("it was checked").run);
        }
        for name in used.tests {
            env.add_test(name.to_owned(), predicate(name).expect("it was checked").0);
        }
        for name in used.methods {
            env.add_filter(format!("{METHOD_PREFIX}{name}"), method(name));
        }
        env.add_template_owned(NAME, template.out)
            .map_err(|error| unreadable(&error))?;

        let reserved = used.names.hidden.union(&used.names.inlined);
        Ok(Self {
            env,
            reserved: reserved.map(|name| name.to_string()).collect(),
        })
    }

    fn render(&self, context: &Value) -> Outcome<String> {
        let is_given = |name: &String| context.get_attr(name).is_ok_and(|v| !v.is_undefined());
        if self.reserved.iter().any(is_given) {
            return unsure();
        }
        match render_within(&self.env, context, RenderBounds::USUAL) {
            Err(error) if matches!(Stop::of(&error), Stop::Bound | Stop::Spent) => {
                let bounds = RenderBounds::of(context);
                let mut env = self.env.clone();
                env.set_fuel(Some(bounds.fuel));
                render_within(&env, context, bounds)
            }
            outcome => outcome,
        }
    }
}

fn render_within(env: &Environment, context: &Value, bounds: RenderBounds) -> Outcome<String> {
    bounds.apply();
    let text = env.get_template(NAME)?.render(context)?;
    check_size(text.len(), value_limit())?;
    Ok(text)
}

fn print(out: &mut Output, value: &Value) -> Outcome<()> {
    let Some(text) = value.as_str() else {
        return print(out, &string(value)?);
    };
    count_printed(text.len())?;
    Ok(out.write_str(text)?)
}

fn raise_exception(args: &[Value]) -> Outcome {
    let [message] = args else { return unsure() };
    fails(string(message)?.as_str().unwrap_or_default())
}
