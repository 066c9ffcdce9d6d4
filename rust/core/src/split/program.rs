//! A pattern as a graph of tests, in which a match takes one path and never goes back.

use fancy_regex::{Assertion, Expr, LookAround};
use regex_syntax::hir::ClassUnicode;

use super::alphabet::Membership;
use super::syntax::{one_character, set_of};

/// Larger patterns are left to the regex. This also bounds the depth of `next_move`.
const MOST_NODES: usize = 1000;

pub type NodeId = usize;
const FAIL: NodeId = 0;
const ACCEPT: NodeId = 1;

/// A `set` is one bit of a `Membership`.
#[derive(Clone, Copy)]
enum Node {
    Fail,
    Accept,
    /// Takes one character.
    Take {
        set: Membership,
        next: NodeId,
    },
    /// Accepts if the character before is in the set.
    Behind {
        set: Membership,
    },
    /// Goes on with `then` if `test` would match from here. Choices and look-aheads are both this.
    If {
        test: NodeId,
        then: NodeId,
        otherwise: NodeId,
    },
}

/// What a match does next.
#[derive(Clone, Copy, PartialEq)]
pub enum NextMove {
    Fail,
    Accept,
    /// Takes the character, and goes on with this node.
    Take(NodeId),
}

pub struct Program {
    nodes: Vec<Node>,
    pub start: NodeId,
    pub sets: Vec<ClassUnicode>,
    /// The sets that some look-behind asks about.
    pub sets_behind: Membership,
}

/// All that a match needs to know of the text ahead: for each node, whether it takes the next
/// character and then matches.
pub type Prospects = Vec<bool>;

impl Program {
    /// None where the pattern is too large, or has a part such as a back-reference.
    pub fn compile(pattern: &Expr) -> Option<Self> {
        let mut program = Self {
            nodes: vec![Node::Fail, Node::Accept],
            start: FAIL,
            sets: Vec::new(),
            sets_behind: 0,
        };
        program.start = program.part(pattern, ACCEPT)?;
        Some(program)
    }

    pub fn prospects_at_the_end(&self) -> Prospects {
        vec![false; self.nodes.len()]
    }

    /// The prospects before a character, from those after it.
    pub fn prospects_before(&self, character: Membership, ahead: &Prospects) -> Prospects {
        let mut place = self.between(character, ahead);
        let matches = |node: &Node| match *node {
            Node::Take { set, next } => {
                set & character != 0 && place.next_move(next) != NextMove::Fail
            }
            _ => false,
        };
        self.nodes.iter().map(matches).collect()
    }

    /// The place after a character that is in the sets `behind`.
    pub fn between<'a>(&'a self, behind: Membership, ahead: &'a Prospects) -> TextPlace<'a> {
        TextPlace {
            nodes: &self.nodes,
            behind,
            ahead,
            known: vec![None; self.nodes.len()],
        }
    }

    fn add(&mut self, node: Node) -> Option<NodeId> {
        self.nodes.push(node);
        (self.nodes.len() <= MOST_NODES).then_some(self.nodes.len() - 1)
    }

    fn bit_of(&mut self, set: ClassUnicode) -> Option<Membership> {
        let index = self.sets.iter().position(|known| *known == set);
        let index = index.unwrap_or_else(|| {
            self.sets.push(set);
            self.sets.len() - 1
        });
        Membership::checked_shl(1, index as u32)
    }

    fn take(&mut self, set: ClassUnicode, next: NodeId) -> Option<NodeId> {
        let set = self.bit_of(set)?;
        self.add(Node::Take { set, next })
    }

    fn behind(&mut self, set: ClassUnicode) -> Option<NodeId> {
        let set = self.bit_of(set)?;
        self.sets_behind |= set;
        self.add(Node::Behind { set })
    }

    fn branch(&mut self, test: NodeId, then: NodeId, otherwise: NodeId) -> Option<NodeId> {
        self.add(Node::If {
            test,
            then,
            otherwise,
        })
    }

    /// The node that matches `part` and then `next`.
    fn part(&mut self, part: &Expr, next: NodeId) -> Option<NodeId> {
        match part {
            Expr::Empty => Some(next),
            Expr::Group(inner) => self.part(inner, next),
            Expr::Concat(parts) => parts
                .iter()
                .try_rfold(next, |next, part| self.part(part, next)),
            Expr::Alt(choices) => choices.iter().try_rfold(FAIL, |later, choice| {
                let choice = self.part(choice, next)?;
                self.branch(choice, choice, later)
            }),
            Expr::Repeat { .. } => self.repeat(part, next),
            Expr::AtomicGroup(inner) => self.atomic(inner, next),
            Expr::LookAround(inner, kind) => {
                use LookAround::{LookAhead, LookAheadNeg, LookBehind, LookBehindNeg};
                let test = match kind {
                    LookAhead | LookAheadNeg => self.part(inner, ACCEPT)?,
                    LookBehind | LookBehindNeg => self.look_behind(inner)?,
                };
                match kind {
                    LookAhead | LookBehind => self.branch(test, next, FAIL),
                    LookAheadNeg | LookBehindNeg => self.branch(test, FAIL, next),
                }
            }
            Expr::Assertion(anchor) => self.anchor(*anchor, next),
            _ => self.take(one_character(part)?, next),
        }
    }

    /// The node that accepts after `part`, which is at most one character long.
    fn look_behind(&mut self, part: &Expr) -> Option<NodeId> {
        match part {
            Expr::Alt(choices) => choices.iter().try_rfold(FAIL, |later, choice| {
                let choice = self.look_behind(choice)?;
                self.branch(choice, ACCEPT, later)
            }),
            Expr::Assertion(_) | Expr::LookAround(..) => self.part(part, ACCEPT),
            _ => self.behind(one_character(part)?),
        }
    }

    /// An atomic group makes its choices as if nothing came after it. So it is a copy of the group
    /// alone that goes on to `next`, but keeps the tests of the original.
    fn atomic(&mut self, group: &Expr, next: NodeId) -> Option<NodeId> {
        let first = self.nodes.len();
        let start = self.part(group, ACCEPT)?;
        let originals = first..self.nodes.len();
        let copy_of = |node| match node {
            FAIL => FAIL,
            ACCEPT => next,
            _ => node + originals.len(),
        };
        for original in originals.clone() {
            match self.nodes[original] {
                Node::Take { set, next } => {
                    let next = copy_of(next);
                    self.add(Node::Take { set, next })
                }
                Node::If {
                    test,
                    then,
                    otherwise,
                } => self.branch(test, copy_of(then), copy_of(otherwise)),
                other => self.add(other),
            }?;
        }
        Some(copy_of(start))
    }

    fn anchor(&mut self, anchor: Assertion, next: NodeId) -> Option<NodeId> {
        let (any, in_line) = (set_of("(?s:.)").ok()?, set_of(".").ok()?);
        let forbidden = match anchor {
            Assertion::StartText => self.behind(any)?,
            Assertion::EndText => self.take(any, ACCEPT)?,
            Assertion::EndLine { crlf: false } => self.take(in_line, ACCEPT)?,
            _ => return None,
        };
        self.branch(forbidden, FAIL, next)
    }

    fn repeat(&mut self, repeat: &Expr, next: NodeId) -> Option<NodeId> {
        let &Expr::Repeat {
            ref child,
            lo,
            hi,
            greedy,
        } = repeat
        else {
            return None;
        };
        let choice = |more: NodeId| {
            let (then, otherwise) = if greedy { (more, next) } else { (next, more) };
            Node::If {
                test: then,
                then,
                otherwise,
            }
        };
        let mut first = next;
        if hi == usize::MAX {
            first = self.add(Node::Fail)?;
            self.nodes[first] = choice(self.part(child, first)?);
        } else {
            for _ in lo..hi {
                let more = self.part(child, first)?;
                first = self.add(choice(more))?;
            }
        }
        (0..lo).try_fold(first, |next, _| self.part(child, next))
    }
}

/// A place between two characters.
pub struct TextPlace<'a> {
    nodes: &'a [Node],
    behind: Membership,
    ahead: &'a Prospects,
    known: Vec<Option<NextMove>>,
}

impl TextPlace<'_> {
    pub fn next_move(&mut self, node: NodeId) -> NextMove {
        if let Some(known) = self.known[node] {
            return known;
        }
        let found = match self.nodes[node] {
            Node::Take { next, .. } if self.ahead[node] => NextMove::Take(next),
            Node::Behind { set } if set & self.behind != 0 => NextMove::Accept,
            Node::Accept => NextMove::Accept,
            Node::Fail | Node::Take { .. } | Node::Behind { .. } => NextMove::Fail,
            Node::If {
                test,
                then,
                otherwise,
            } => match self.next_move(test) {
                NextMove::Fail => self.next_move(otherwise),
                _ => self.next_move(then),
            },
        };
        self.known[node] = Some(found);
        found
    }
}
