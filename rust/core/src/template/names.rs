//! The names in a template, as far as the two engines treat them differently.

use std::collections::{BTreeMap, BTreeSet};

/// A macro's parameters, each with its default as rewritten source.
pub type MacroSignature<'s> = Vec<(&'s str, Option<String>)>;

/// What is known only once the whole template has been read.
#[derive(Default)]
pub struct Declarations<'s> {
    pub macros: BTreeMap<&'s str, MacroSignature<'s>>,
    pub variables: BTreeSet<&'s str>,
    /// The attributes of namespaces that are assigned to.
    pub attributes: BTreeSet<&'s str>,
}

impl Declarations<'_> {
    pub fn declares(&self, name: &str) -> bool {
        self.variables.contains(name) || self.macros.contains_key(name)
    }
}

#[derive(Default)]
struct NameScope<'s> {
    mentioned: BTreeSet<&'s str>,
    read_within: BTreeSet<&'s str>,
}

#[derive(Default)]
pub struct NameTracker<'s> {
    scopes: Vec<NameScope<'s>>,
    /// Every variable and attribute that is read, in order, to tell what a part has read.
    pub reads: Vec<&'s str>,
    pub declared: Declarations<'s>,
    /// Read in an inner scope before the outer one first sets them. There Jinja2 finds them
    /// undefined, even if the context has them.
    pub hidden: BTreeSet<&'s str>,
    /// Called as Jinja2's own, which a context could replace.
    pub inlined: BTreeSet<&'s str>,
}

impl<'s> NameTracker<'s> {
    pub fn open_scope(&mut self) {
        self.scopes.push(NameScope::default());
    }

    pub fn close_scope(&mut self) {
        self.scopes.pop();
    }

    pub fn read(&mut self, name: &'s str) {
        self.reads.push(name);
        if let Some((inner, outers)) = self.scopes.split_last_mut() {
            inner.mentioned.insert(name);
            for outer in outers {
                outer.read_within.insert(name);
            }
        }
    }

    pub fn set(&mut self, name: &'s str) {
        self.declared.variables.insert(name);
        self.bind(name);
    }

    pub fn bind(&mut self, name: &'s str) {
        if let Some(scope) = self.scopes.last_mut()
            && scope.mentioned.insert(name)
            && scope.read_within.contains(name)
        {
            self.hidden.insert(name);
        }
    }
}
