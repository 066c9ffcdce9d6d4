//! Rewrites expressions, so that each operator and filter is a call of ours.
//!
//! Each result is a single term, which needs no parentheses before a filter or an attribute.

use std::collections::BTreeSet;

use minijinja::Value;
use minijinja::machinery::Span;
use minijinja::machinery::ast::{
    BinOp, BinOpKind, Call, CallArg, Compare, CompareOpKind, Expr, Filter, Slice, Test, UnaryOpKind,
};

use super::access::may_be_attribute;
use super::builtins::filter;
use super::names::{Declarations, MacroSignature, NameTracker};
use super::predicates::predicate;
use super::source::{MAX_NAME_BYTES, Refusable, has};

/// Jinja2 gives these a meaning that is not copied here.
const SPECIAL_NAMES: &[&str] = &[
    "caller", "cycler", "joiner", "kwargs", "lipsum", "self", "super", "varargs",
];
#[rustfmt::skip]
const LOOP_ATTRIBUTES: &[&str] = &[
    "first", "index", "index0", "last", "length", "nextitem", "previtem", "revindex", "revindex0",
];
pub const METHOD_PREFIX: &str = "m_";

#[derive(Default)]
pub struct ExpressionRewriter<'s> {
    /// From an earlier pass over the template.
    pub known: Declarations<'s>,
    pub names: NameTracker<'s>,
    pub filters: BTreeSet<&'s str>,
    pub tests: BTreeSet<&'s str>,
    pub methods: BTreeSet<&'s str>,
}

#[derive(Default)]
struct CallArguments<'s> {
    positional: Vec<String>,
    named: Vec<(&'s str, String)>,
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The first term, filtered with the others as arguments.
pub fn filtered(name: &str, terms: &[String]) -> String {
    format!("({}|{name}({}))", terms[0], terms[1..].join(","))
}

fn literal(value: &Value) -> String {
    match value.as_str() {
        Some(text) => quoted(text),
        None if value.is_number() && !value.is_integer() => {
            format!("({:e})", f64::try_from(value.clone()).unwrap_or_default())
        }
        None => format!("({value})"),
    }
}

fn constant_text<'a>(expr: &'a Expr) -> Option<&'a str> {
    match expr {
        Expr::Const(constant) => constant.value.as_str(),
        _ => None,
    }
}

impl<'s> ExpressionRewriter<'s> {
    pub fn term(&mut self, expr: &Expr<'s>) -> Refusable<String> {
        let span = expr.span();
        Ok(match expr {
            Expr::Const(constant) => literal(&constant.value),
            // minijinja's loops and macros pass for dicts, so they must not become values.
            Expr::Var(var) if var.id == "loop" || self.known.macros.contains_key(var.id) => {
                return Err(has(span, &format!("{} as a value", var.id)));
            }
            Expr::Var(var) => self.variable(var.id, span)?,
            Expr::UnaryOp(unary) => match (&unary.op, &unary.expr) {
                (UnaryOpKind::Not, inner) => format!("(not {})", self.term(inner)?),
                (_, inner) if is_small_integer(inner) => {
                    format!("(-{})", self.term(inner)?)
                }
                (_, inner) => filtered("_neg", &[self.term(inner)?]),
            },
            Expr::BinOp(binary) => self.binary(binary)?,
            Expr::Compare(chain) => self.chain(chain, span)?,
            Expr::IfExpr(choice) => {
                let (test, then) = (self.term(&choice.test_expr)?, self.term(&choice.true_expr)?);
                match &choice.false_expr {
                    Some(other) => format!("({then} if {test} else {})", self.term(other)?),
                    None => format!("({then} if {test})"),
                }
            }
            Expr::Filter(call) => self.filter(call, span)?,
            Expr::Test(test) => self.test(test, span)?,
            Expr::GetAttr(get) => self.attribute(&get.expr, get.name)?,
            Expr::GetItem(get) => self.item(&get.expr, &get.subscript_expr)?,
            Expr::Slice(slice) => self.slice(slice, span)?,
            Expr::Call(call) => self.call(call, span)?,
            Expr::List(list) if list.as_const().is_some() => {
                format!("[{}]", self.terms(&list.items)?.join(","))
            }
            Expr::List(list) => made("_list", self.terms(&list.items)?),
            Expr::Tuple(tuple) => made("_tuple", self.terms(&tuple.items)?),
            Expr::Map(map) => {
                let pairs = map.keys.iter().zip(&map.values);
                made(
                    "_dict",
                    self.terms(pairs.flat_map(|(key, value)| [key, value]))?,
                )
            }
        })
    }

    fn terms<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr<'s>>) -> Refusable<Vec<String>>
    where
        's: 'e,
    {
        all.into_iter().map(|expr| self.term(expr)).collect()
    }

    fn variable(&mut self, name: &'s str, span: Span) -> Refusable<String> {
        if SPECIAL_NAMES.contains(&name) {
            return Err(has(span, name));
        }
        self.names.read(name);
        Ok(name.into())
    }

    fn attribute(&mut self, owner: &Expr<'s>, name: &'s str) -> Refusable<String> {
        if matches!(owner, Expr::Var(var) if var.id == "loop") && LOOP_ATTRIBUTES.contains(&name) {
            self.names.reads.push("loop");
            return Ok(format!("loop.{name}"));
        }
        let owner = self.term(owner)?;
        self.names.reads.push(name);
        if may_be_attribute(name) {
            return Ok(filtered("_attr", &[owner, quoted(name)]));
        }
        Ok(format!("{owner}.{name}"))
    }

    fn item(&mut self, owner: &Expr<'s>, key: &Expr<'s>) -> Refusable<String> {
        let terms = self.terms([owner, key])?;
        let name = constant_text(key).filter(|name| name.len() <= MAX_NAME_BYTES);
        self.names
            .reads
            .extend(name.and_then(|name| self.known.attributes.get(name)));
        Ok(match name {
            Some(name) if !may_be_attribute(name) => format!("{}[{}]", terms[0], terms[1]),
            _ => filtered("_item", &terms),
        })
    }

    fn slice(&mut self, slice: &Slice<'s>, span: Span) -> Refusable<String> {
        let reads = self.names.reads.len();
        let mut terms = vec![self.term(&slice.expr)?];
        // Jinja2 works that out while it compiles, and then takes a failure as undefined.
        if self.names.reads.len() == reads && constant_text(&slice.expr).is_none() {
            return Err(has(span, "a slice of a constant"));
        }
        for bound in [&slice.start, &slice.stop, &slice.step] {
            terms.push(
                bound
                    .as_ref()
                    .map_or(Ok("none".into()), |bound| self.term(bound))?,
            );
        }
        Ok(filtered("_slice", &terms))
    }

    fn binary(&mut self, binary: &BinOp<'s>) -> Refusable<String> {
        use BinOpKind::*;
        let mut operands = vec![&binary.right, &binary.left];
        while let Some(Expr::BinOp(inner)) = operands.last()
            && matches!(
                (binary.op, inner.op),
                (Add, Add) | (Concat, Concat) | (ScAnd, ScAnd) | (ScOr, ScOr)
            )
        {
            operands.pop();
            operands.extend([&inner.right, &inner.left]);
        }
        let terms = self.terms(operands.into_iter().rev())?;
        // minijinja compares anything with a string as Python does, and more quickly than a call.
        let has_text = constant_text(&binary.left)
            .or(constant_text(&binary.right))
            .is_some();
        let infix = |operator| format!("({})", terms.join(operator));
        let mut tested = |name| self.tested(name, &terms);
        Ok(match binary.op {
            ScAnd => infix(" and "),
            ScOr => infix(" or "),
            Eq if has_text => infix("=="),
            Ne if has_text => infix("!="),
            Eq => tested("eq"),
            Ne => tested("ne"),
            Lt => tested("lt"),
            Lte => tested("le"),
            Gt => tested("gt"),
            Gte => tested("ge"),
            In => tested("in"),
            Add => filtered("_add", &terms),
            Concat => filtered("_cat", &terms),
            Sub => filtered("_sub", &terms),
            Mul => filtered("_mul", &terms),
            Div => filtered("_div", &terms),
            FloorDiv => filtered("_floordiv", &terms),
            Rem => filtered("_rem", &terms),
            Pow => filtered("_pow", &terms),
        })
    }

    /// `a < b < c`, where the middle is evaluated twice and so must be simple.
    fn chain(&mut self, chain: &Compare<'s>, span: Span) -> Refusable<String> {
        let mut left = self.term(&chain.expr)?;
        let mut links = Vec::new();
        for (at, link) in chain.ops.iter().enumerate() {
            let name = match link.op {
                _ if at + 1 < chain.ops.len() && !is_simple(&link.expr) => None,
                CompareOpKind::Eq => Some("eq"),
                CompareOpKind::Ne => Some("ne"),
                CompareOpKind::Lt => Some("lt"),
                CompareOpKind::Lte => Some("le"),
                CompareOpKind::Gt => Some("gt"),
                CompareOpKind::Gte => Some("ge"),
                CompareOpKind::In | CompareOpKind::NotIn => None,
            };
            let name = name.ok_or_else(|| has(span, "a chain of comparisons"))?;
            let right = self.term(&link.expr)?;
            links.push(self.tested(name, &[left, right.clone()]));
            left = right;
        }
        Ok(format!("({})", links.join(" and ")))
    }

    fn tested(&mut self, name: &'s str, terms: &[String]) -> String {
        self.tests.insert(name);
        format!("({} is {name}({}))", terms[0], terms[1..].join(","))
    }

    fn test(&mut self, test: &Test<'s>, span: Span) -> Refusable<String> {
        let value = self.term(&test.expr)?;
        let CallArguments { positional, named } = self.arguments(&test.args, span)?;
        // Without parentheses, a minus sign starts an argument only for minijinja.
        let is_signed = matches!(test.args[..], [CallArg::Pos(Expr::UnaryOp(_))]);
        let fits = predicate(test.name).is_some_and(|(_, arity)| arity == positional.len());
        if !fits || is_signed || !named.is_empty() {
            return Err(has(span, &format!("the test {}", test.name)));
        }
        Ok(self.tested(test.name, &[vec![value], positional].concat()))
    }

    fn filter(&mut self, call: &Filter<'s>, span: Span) -> Refusable<String> {
        let refusal = || has(span, &format!("the filter {}", call.name));
        let value = self.term(call.expr.as_ref().ok_or_else(refusal)?)?;
        let arguments = self.arguments(&call.args, span)?;
        if let ("map", [], [("attribute", path)]) =
            (call.name, &arguments.positional[..], &arguments.named[..])
        {
            return Ok(filtered("_pick", &[value, path.clone()]));
        }
        let filter = filter(call.name).ok_or_else(refusal)?;
        let signature = filter
            .parameters
            .iter()
            .map(|parameter| match parameter.split_once('=') {
                Some((name, default)) => (name, Some(default.to_owned())),
                None => (*parameter, None),
            });
        let terms = arguments.by_position(&signature.collect());
        let terms = terms
            .filter(|terms| filter.takes(terms.len()))
            .ok_or_else(refusal)?;
        self.filters.insert(call.name);
        Ok(filtered(call.name, &[vec![value], terms].concat()))
    }

    fn call(&mut self, call: &Call<'s>, span: Span) -> Refusable<String> {
        match &call.expr {
            Expr::GetAttr(method) => {
                let owner = self.term(&method.expr)?;
                let signature = match method.name {
                    "split" | "rsplit" => vec![("sep", Some("none".into())), ("maxsplit", None)],
                    _ => Vec::new(),
                };
                let terms = self.arguments(&call.args, span)?.by_position(&signature);
                let terms =
                    terms.ok_or_else(|| has(span, &format!("keywords for {}", method.name)))?;
                self.methods.insert(method.name);
                let name = format!("{METHOD_PREFIX}{}", method.name);
                Ok(filtered(&name, &[vec![owner], terms].concat()))
            }
            Expr::Var(var) if var.id != "loop" => {
                self.variable(var.id, span)?;
                if let [CallArg::Pos(base), CallArg::KwargSplat(more)] = &call.args[..]
                    && var.id == "dict"
                    && !self.known.declares(var.id)
                {
                    self.names.inlined.insert(var.id);
                    return Ok(filtered("_merge", &self.terms([base, more])?));
                }
                let arguments = self.arguments(&call.args, span)?;
                let call = self.function(var.id, arguments);
                call.ok_or_else(|| has(span, &format!("an unusual call of {}", var.id)))
            }
            _ => Err(has(span, "an unusual call")),
        }
    }

    fn function(&mut self, name: &'s str, arguments: CallArguments<'s>) -> Option<String> {
        if self.known.variables.contains(name) {
            return None;
        }
        if let Some(signature) = self.known.macros.get(name) {
            // minijinja would take an undefined argument for a missing one, so callers pass the
            // defaults. A `()[0]` is undefined.
            let undefined = || "()[0]".to_owned();
            let defaults = signature
                .iter()
                .map(|(name, default)| (*name, Some(default.clone().unwrap_or_else(undefined))));
            let defaults: MacroSignature = defaults.collect();
            let mut terms = arguments.by_position(&defaults)?;
            terms.extend(
                defaults
                    .into_iter()
                    .skip(terms.len())
                    .filter_map(|(_, default)| default),
            );
            return Some(format!("{name}({})", terms.join(",")));
        }
        let members = || {
            let pairs = arguments.named.iter();
            pairs
                .flat_map(|(key, value)| [quoted(key), value.clone()])
                .collect()
        };
        let inlined = match (name, &arguments.positional[..]) {
            ("namespace", []) => Some(made("_namespace", members())),
            ("dict", []) => Some(made("_dict", members())),
            ("dict", [base]) => Some(filtered(
                "_merge",
                &[base.clone(), made("_dict", members())],
            )),
            _ => None,
        };
        if inlined.is_some() {
            self.names.inlined.insert(name);
            return inlined;
        }
        let named = arguments
            .named
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let terms: Vec<_> = arguments.positional.iter().cloned().chain(named).collect();
        Some(format!("{name}({})", terms.join(",")))
    }

    fn arguments(&mut self, args: &[CallArg<'s>], span: Span) -> Refusable<CallArguments<'s>> {
        let mut all = CallArguments::default();
        for arg in args {
            match arg {
                CallArg::Pos(value) => all.positional.push(self.term(value)?),
                CallArg::Kwarg(key, value) if all.named.iter().all(|(own, _)| own != key) => {
                    all.named.push((key, self.term(value)?));
                }
                _ => return Err(has(span, "unpacked or repeated arguments")),
            }
        }
        Ok(all)
    }
}

impl CallArguments<'_> {
    /// Up to the last that is given, with defaults in the gaps.
    fn by_position(self, signature: &MacroSignature) -> Option<Vec<String>> {
        let Self {
            mut positional,
            mut named,
        } = self;
        while !named.is_empty() {
            let (name, default) = signature.get(positional.len())?;
            positional.push(match named.iter().position(|(key, _)| key == name) {
                Some(at) => named.remove(at).1,
                None => default.clone()?,
            });
        }
        Some(positional)
    }
}

fn made(maker: &str, terms: Vec<String>) -> String {
    filtered(maker, &[vec!["none".into()], terms].concat())
}

fn is_simple(expr: &Expr) -> bool {
    match expr {
        Expr::GetAttr(get) => is_simple(&get.expr),
        _ => matches!(expr, Expr::Var(_) | Expr::Const(_)),
    }
}

fn is_small_integer(expr: &Expr) -> bool {
    matches!(expr, Expr::Const(c) if c.value.is_integer() && c.value.as_i64().is_some())
}
