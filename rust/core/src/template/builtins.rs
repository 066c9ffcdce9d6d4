//! The filters and methods that run in Rust, by name.

use std::cmp::Ordering;

use minijinja::Value;

use super::access::{self, attribute_or_item, listed};
use super::bounds::claim_items;
use super::comparing::member_of;
use super::dict::pairs_of;
use super::fault::{Outcome, fails, unsure};
use super::kind::{Opaque, PyKind, kind_of};
use super::sequences::{self, generator, item_pairs, listed_if_true};
use super::strings::{str_argument, str_method};
use super::{arithmetic, making, scalars};

/// It may rely on having as many arguments as its entry here requires.
pub type Builtin = fn(&[Value]) -> Outcome;

/// What the syntax is rewritten to.
pub const OPERATORS: &[(&str, Builtin)] = &[
    ("_add", arithmetic::add),
    ("_cat", arithmetic::concat),
    ("_sub", arithmetic::subtract),
    ("_mul", arithmetic::multiply),
    ("_div", arithmetic::divide),
    ("_floordiv", arithmetic::floor_divide),
    ("_rem", arithmetic::remainder),
    ("_pow", arithmetic::power),
    ("_neg", arithmetic::negate),
    ("_attr", access::attribute),
    ("_item", |args| access::item(&args[0], &args[1])),
    ("_slice", access::slice),
    ("_iter", |args| access::iterable(&args[0])),
    ("_set", making::assign),
    ("_merge", making::merged),
    ("_pick", sequences::map_attribute),
    // These have no value to filter, so theirs is a stand-in.
    ("_list", |args| making::list(&args[1..])),
    ("_tuple", |args| making::tuple(&args[1..])),
    ("_dict", |args| making::dict(&args[1..])),
    ("_namespace", |args| making::namespace(&args[1..])),
];

pub struct JinjaFilter {
    pub run: Builtin,
    /// Their names, each with `=` and its default if it has one. A last `*` takes any more.
    pub parameters: &'static [&'static str],
}

impl JinjaFilter {
    /// Whether it takes so many arguments beside the value.
    pub fn takes(&self, count: usize) -> bool {
        let is_required = |parameter: &&&str| !parameter.contains(['=', '*']);
        count >= self.parameters.iter().filter(is_required).count()
            && (count <= self.parameters.len() || self.parameters.last() == Some(&"*"))
    }
}

pub fn filter(name: &str) -> Option<JinjaFilter> {
    const BY_KEY: &[&str] = &["case_sensitive=false", "attribute=none"];
    let (run, parameters): (Builtin, &[&str]) = match name {
        "abs" => (scalars::abs, &[]),
        "capitalize" => (|args| scalars::as_method("capitalize", args), &[]),
        "default" | "d" => (scalars::default, &["default_value=''", "boolean=false"]),
        "dictsort" => (
            sequences::dictsort,
            &["case_sensitive=false", "by='key'", "reverse=false"],
        ),
        "first" => (sequences::first, &[]),
        "float" => (scalars::float, &["default=0.0"]),
        "indent" => (scalars::indent, &["width=4", "first=false", "blank=false"]),
        "int" => (scalars::int, &["default=0"]),
        "items" => (sequences::items, &[]),
        "join" => (sequences::join, &["d=''", "attribute=none"]),
        "last" => (sequences::last, &[]),
        "length" | "count" => (scalars::length, &[]),
        "list" => (|args| Ok(listed(&args[0])?.into()), &[]),
        "lower" => (|args| scalars::as_method("lower", args), &[]),
        "map" => (map, &["", "*"]),
        "max" => (|args| sequences::extreme(args, Ordering::Greater), BY_KEY),
        "min" => (|args| sequences::extreme(args, Ordering::Less), BY_KEY),
        "reject" => (|args| sequences::select(args, false, false), &["*"]),
        "rejectattr" => (|args| sequences::select(args, true, false), &["", "*"]),
        "replace" => (scalars::replace, &["old", "new", "count=none"]),
        "reverse" => (sequences::reverse, &[]),
        "safe" => (scalars::safe, &[]),
        "select" => (|args| sequences::select(args, false, true), &["*"]),
        "selectattr" => (|args| sequences::select(args, true, true), &["", "*"]),
        "sort" => (
            sequences::sort,
            &["reverse=false", "case_sensitive=false", "attribute=none"],
        ),
        "string" => (|args| scalars::string(&args[0]), &[]),
        "title" => (scalars::title, &[]),
        "tojson" => (
            scalars::tojson,
            &[
                "ensure_ascii=false",
                "indent=none",
                "separators=none",
                "sort_keys=false",
            ],
        ),
        "trim" => (scalars::trim, &["chars=none"]),
        "unique" => (sequences::unique, BY_KEY),
        "upper" => (|args| scalars::as_method("upper", args), &[]),
        _ => return None,
    };
    Some(JinjaFilter { run, parameters })
}

fn map(args: &[Value]) -> Outcome {
    let (name, rest) = (str_argument(&args[1])?, &args[2..]);
    // A `map` within a `map` would recurse as deeply as the template likes.
    let Some(filter) = filter(name).filter(|filter| filter.takes(rest.len()) && name != "map")
    else {
        return unsure();
    };
    let mapped = |value: Value| {
        let result = (filter.run)(&[&[value], rest].concat())?;
        making::check_storable(&result)?;
        Ok(result)
    };
    generator(listed_if_true(&args[0]).and_then(|all| all.into_iter().map(mapped).collect()))
}

/// The method of this name, as a filter of its owner.
pub fn method(name: &str) -> impl Fn(&[Value]) -> Outcome + use<> {
    let (of_str, name) = (str_method(name), name.to_owned());
    move |args| {
        let (owner, args) = (&args[0], &args[1..]);
        match (kind_of(owner), of_str, name.as_str(), args) {
            (PyKind::Str(text), Some(method), ..) => method(owner, text, args),
            (PyKind::Dict, _, "get", [key]) => Ok(member_of(owner, key)?.unwrap_or(().into())),
            (PyKind::Dict, _, "get", [key, otherwise]) => {
                Ok(member_of(owner, key)?.unwrap_or_else(|| otherwise.clone()))
            }
            (PyKind::Dict, _, "items", []) => Ok(view(item_pairs(owner)?)),
            (PyKind::Dict, _, "keys", []) => Ok(view(listed(owner)?)),
            (PyKind::Dict, _, "values", []) => {
                claim_items(owner.len().unwrap_or(0))?;
                Ok(view(pairs_of(owner).map(|(_, member)| member).collect()))
            }
            (kind, ..) if lacks_method(owner, &name)? => {
                fails(format!("{} has no method {name}", kind.name()))
            }
            _ => unsure(),
        }
    }
}

fn view(items: Vec<Value>) -> Value {
    Value::from_object(Opaque::View(items.into()))
}

fn lacks_method(owner: &Value, name: &str) -> Outcome<bool> {
    Ok(owner.is_undefined() || attribute_or_item(owner, name)?.is_undefined())
}
