//! Rewrites a template's statements, and refuses those that minijinja runs otherwise than Jinja2.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{Expr, ForLoop, Macro, SetBlock, Stmt};
use minijinja::machinery::parse;

use super::expressions::{ExpressionRewriter, filtered, quoted};
use super::source::{Refusable, has, syntax, unreadable};

/// Where a block that is assigned to a namespace waits. No template can set this name.
const CAPTURED: &str = "varargs";
/// In parameters, and bytes of their defaults. Each call of the macro spells them all out.
const MAX_SIGNATURE_SIZE: usize = 128;

#[derive(Clone, Copy, Default)]
struct Surroundings {
    in_macro: bool,
    in_loop: bool,
    /// minijinja does not close a block that `break` or `continue` leaves.
    may_jump: bool,
}

#[derive(Default)]
pub struct TemplateRewriter<'s> {
    pub out: String,
    pub expressions: ExpressionRewriter<'s>,
    jumps: usize,
}

/// Two passes, because a macro may be called above its definition.
pub fn rewritten(source: &str) -> Refusable<TemplateRewriter<'_>> {
    let tree = parse(source, "", syntax()).map_err(|error| unreadable(&error))?;
    let mut first = TemplateRewriter::default();
    first.statement(&tree, Surroundings::default())?;
    let mut second = TemplateRewriter::default();
    second.expressions.known = first.expressions.names.declared;
    second.statement(&tree, Surroundings::default())?;
    Ok(second)
}

impl<'s> TemplateRewriter<'s> {
    fn tag(&mut self, content: &str) {
        self.out.extend(["{% ", content, " %}"]);
    }

    fn print(&mut self, term: &str) {
        self.out.extend(["{{ ", term, " }}"]);
    }

    fn body(&mut self, body: &[Stmt<'s>], around: Surroundings) -> Refusable<()> {
        body.iter()
            .try_for_each(|statement| self.statement(statement, around))
    }

    /// A body whose assignments end with it.
    fn scope(&mut self, body: &[Stmt<'s>], around: Surroundings) -> Refusable<()> {
        self.expressions.names.open_scope();
        self.tag("with");
        self.body(
            body,
            Surroundings {
                may_jump: false,
                ..around
            },
        )?;
        self.tag("endwith");
        self.expressions.names.close_scope();
        Ok(())
    }

    fn statement(&mut self, statement: &Stmt<'s>, around: Surroundings) -> Refusable<()> {
        match statement {
            Stmt::Template(template) => {
                self.expressions.names.open_scope();
                self.body(&template.children, around)?;
            }
            // As an expression it passes through the formatter, which counts what is printed.
            Stmt::EmitRaw(text) => self.print(&quoted(text.raw)),
            Stmt::EmitExpr(emit) => {
                let term = self.expressions.term(&emit.expr)?;
                self.print(&term);
            }
            Stmt::IfCond(choice) => {
                let (mut keyword, mut choice) = ("if", choice);
                loop {
                    let test = self.expressions.term(&choice.expr)?;
                    self.tag(&format!("{keyword} {test}"));
                    self.body(&choice.true_body, around)?;
                    let [Stmt::IfCond(next)] = &choice.false_body[..] else {
                        break;
                    };
                    (keyword, choice) = ("elif", next);
                }
                self.tag("else");
                self.body(&choice.false_body, around)?;
                self.tag("endif");
            }
            Stmt::ForLoop(each) => self.for_loop(each, each.span(), around)?,
            Stmt::Set(set) => {
                let reads = self.expressions.names.reads.len();
                let value = self.expressions.term(&set.expr)?;
                self.enclose(reads, around);
                self.assign(&set.target, value)?;
            }
            Stmt::SetBlock(block) => self.set_block(block, block.span(), around)?,
            Stmt::WithBlock(with) if with.assignments.is_empty() => {
                self.scope(&with.body, around)?
            }
            Stmt::Macro(definition) => self.define(definition, definition.span(), around)?,
            Stmt::Break(_) | Stmt::Continue(_) if around.may_jump => {
                self.jumps += 1;
                self.tag(if matches!(statement, Stmt::Break(_)) {
                    "break"
                } else {
                    "continue"
                });
            }
            Stmt::Break(jump) => return Err(has(jump.span(), "a break out of a block")),
            Stmt::Continue(jump) => return Err(has(jump.span(), "a continue out of a block")),
            Stmt::WithBlock(block) => return Err(has(block.span(), "the tag with")),
            Stmt::AutoEscape(block) => return Err(has(block.span(), "the tag autoescape")),
            Stmt::FilterBlock(block) => return Err(has(block.span(), "the tag filter")),
            Stmt::CallBlock(block) => return Err(has(block.span(), "the tag call")),
            Stmt::Do(call) => return Err(has(call.span(), "the tag do")),
        }
        Ok(())
    }

    /// For `{% set a = a + 1 %}` in a macro, minijinja forgets that `a` may come from outside. A
    /// mention that never runs reminds it.
    fn enclose(&mut self, reads: usize, around: Surroundings) {
        let expressions = &self.expressions;
        let read = expressions.names.reads[reads..].iter().copied();
        let variables: Vec<_> = read
            .filter(|name| expressions.known.variables.contains(name))
            .collect();
        if around.in_macro && !variables.is_empty() {
            self.tag(&format!("if false and [{}]", variables.join(",")));
            self.tag("endif");
        }
    }

    fn target(&mut self, target: &Expr<'s>) -> Refusable<String> {
        match target {
            Expr::Var(var)
                if !self.expressions.known.macros.contains_key(var.id) && var.id != CAPTURED =>
            {
                self.expressions.names.set(var.id);
                Ok(var.id.into())
            }
            Expr::List(list) if list.items.len() > 1 => {
                let names = list.items.iter().map(|item| self.target(item));
                Ok(format!(
                    "({})",
                    names.collect::<Refusable<Vec<_>>>()?.join(",")
                ))
            }
            _ => Err(has(target.span(), "an unusual assignment")),
        }
    }

    fn assign(&mut self, target: &Expr<'s>, value: String) -> Refusable<()> {
        if let Expr::GetAttr(member) = target
            && let Expr::Var(_) = member.expr
        {
            let namespace = self.expressions.term(&member.expr)?;
            self.expressions
                .names
                .declared
                .attributes
                .insert(member.name);
            self.tag(&format!(
                "if {}",
                filtered("_set", &[namespace, quoted(member.name), value])
            ));
            self.tag("endif");
        } else {
            let target = self.target(target)?;
            self.tag(&format!("set {target} = {value}"));
        }
        Ok(())
    }

    fn set_block(
        &mut self,
        block: &SetBlock<'s>,
        span: Span,
        around: Surroundings,
    ) -> Refusable<()> {
        if block.filter.is_some() {
            return Err(has(span, "a filter on a block"));
        }
        self.tag(&format!("set {CAPTURED}"));
        self.scope(&block.body, around)?;
        self.tag("endset");
        self.assign(&block.target, CAPTURED.into())
    }

    fn for_loop(&mut self, each: &ForLoop<'s>, span: Span, around: Surroundings) -> Refusable<()> {
        let items = filtered("_iter", &[self.expressions.term(&each.iter)?]);
        self.expressions.names.open_scope();
        let target = self.target(&each.target)?;
        let test_start = self.expressions.names.reads.len();
        let test = each
            .filter_expr
            .as_ref()
            .map(|test| self.expressions.term(test))
            .transpose()?;
        let body_start = self.expressions.names.reads.len();

        let (before, outer_jumps) = (
            std::mem::take(&mut self.out),
            std::mem::take(&mut self.jumps),
        );
        self.body(
            &each.body,
            Surroundings {
                in_loop: true,
                may_jump: true,
                ..around
            },
        )?;
        let body = std::mem::replace(&mut self.out, before);
        let has_jumps = std::mem::replace(&mut self.jumps, outer_jumps) > 0;
        self.expressions.names.close_scope();

        let ExpressionRewriter { names, known, .. } = &self.expressions;
        let (test_reads, body_reads) = names.reads[test_start..].split_at(body_start - test_start);
        let may_change = |name| known.attributes.contains(name) || known.macros.contains_key(name);
        let has_else = !each.else_body.is_empty();
        if each.recursive || (has_else && has_jumps) || test_reads.contains(&"loop") {
            return Err(has(span, "an unusual loop"));
        }
        // Jinja2 tests each item when its turn comes, and minijinja all of them first.
        let is_eager_alike = !has_jumps && !test_reads.iter().any(may_change);
        let counts_items = has_else || body_reads.contains(&"loop");
        let head = format!("for {target} in {items}");
        match test {
            None => self.out += &format!("{{% {head} %}}{body}"),
            Some(test) if !counts_items => {
                self.out += &format!("{{% {head} %}}{{% if {test} %}}{body}{{% endif %}}");
            }
            Some(test) if is_eager_alike => self.out += &format!("{{% {head} if {test} %}}{body}"),
            Some(_) => return Err(has(span, "a loop whose condition depends on its body")),
        }
        if has_else {
            self.tag("else");
            self.scope(&each.else_body, around)?;
        }
        self.tag("endfor");
        Ok(())
    }

    fn define(
        &mut self,
        definition: &Macro<'s>,
        span: Span,
        around: Surroundings,
    ) -> Refusable<()> {
        let refusal = || has(span, &format!("an unusual macro {}", definition.name));
        self.expressions.names.bind(definition.name);
        self.expressions.names.open_scope();
        let reads = self.expressions.names.reads.len();
        let required = definition.args.len() - definition.defaults.len();
        let mut signature = Vec::new();
        for (at, parameter) in definition.args.iter().enumerate() {
            let Expr::Var(var) = parameter else {
                return Err(refusal());
            };
            self.target(parameter)?;
            let default = at.checked_sub(required).map(|at| &definition.defaults[at]);
            signature.push((
                var.id,
                default
                    .map(|expr| self.expressions.term(expr))
                    .transpose()?,
            ));
        }
        let parameters: Vec<_> = signature.iter().map(|(name, _)| *name).collect();
        let defaults = signature
            .iter()
            .filter_map(|(_, default)| default.as_deref());
        let is_short =
            parameters.len() + defaults.map(str::len).sum::<usize>() <= MAX_SIGNATURE_SIZE;
        let names = &mut self.expressions.names;
        let has_constant_defaults = names.reads.len() == reads;
        let is_new = names
            .declared
            .macros
            .insert(definition.name, signature)
            .is_none();
        // minijinja keeps an inner macro's variables until the end, and mixes up a loop's turns.
        if around.in_loop || around.in_macro || !has_constant_defaults || !is_short || !is_new {
            return Err(refusal());
        }
        self.tag(&format!(
            "macro {}({})",
            definition.name,
            parameters.join(",")
        ));
        self.body(
            &definition.body,
            Surroundings {
                in_macro: true,
                ..Surroundings::default()
            },
        )?;
        self.tag("endmacro");
        self.expressions.names.close_scope();
        Ok(())
    }
}
