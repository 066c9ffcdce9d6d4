//! Chat templates and the JSON of their contexts. A template may fail, but only with an error.
//!
//! An input is a template, and then after any NUL the JSON of its variable `x`.

#![no_main]

use serde_json::Value;
use tokbale_core::template::{Sandbox, Template, from_json, to_json};

const USUAL_X: &str = r#"[{"role": "user", "content": " é\n", "n": [1, 2.5, null, true]}]"#;

/// Whatever Rust leaves to Jinja2 ends here.
struct NoSandbox;

impl Sandbox for NoSandbox {
    fn render(&self, _: &str) -> tokbale_core::Result<Result<String, String>> {
        Ok(Err("left to Jinja2".into()))
    }
}

/// The JSON as it is written again, if it is sound.
fn rewritten(json: &str) -> Option<String> {
    let ours = from_json(json.as_bytes()).map(|value| to_json(&value));
    // serde_json takes less than Python does, and reads numbers in another way.
    if let Ok(theirs) = serde_json::from_str::<Value>(json) {
        let again: Value = serde_json::from_str(ours.as_ref().expect(json)).ok()?;
        assert_eq!(without_numbers(again), without_numbers(theirs), "{json}");
    }
    ours.ok()
}

fn without_numbers(value: Value) -> Value {
    match value {
        Value::Number(_) => 0.into(),
        Value::Array(items) => items.into_iter().map(without_numbers).collect(),
        Value::Object(members) => {
            let members = members.into_iter();
            members
                .map(|(key, it)| (key, without_numbers(it)))
                .collect()
        }
        other => other,
    }
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (source, x) = input.split_once('\0').unwrap_or((input, USUAL_X));
    let x = rewritten(x).unwrap_or_else(|| USUAL_X.into());
    let (Ok(template), Ok(context)) = (
        Template::new(source, None, Box::new(NoSandbox)),
        from_json(format!(r#"{{"x": {x}}}"#).as_bytes()),
    ) else {
        return;
    };
    let render = || template.render(&context).ok().map(|rendered| rendered.text);
    assert_eq!(render(), render(), "{source}");
});
