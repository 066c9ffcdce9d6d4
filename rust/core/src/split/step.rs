//! One step of a pre-tokenizer, and the choice of the fastest way to run it.

use fancy_regex::Expr;
use once_cell::sync::OnceCell;

use super::alphabet::TextForm;
use super::automaton::{Automaton, AutomatonScratch};
use super::backtracking::SplitRegex;
use super::cuts::{Behavior, Matches, Pieces};
use super::dialect::{refuse_other_dialect, respelled};
use super::known::KnownPattern;
use super::piecewise::Piecewise;
use super::program::Program;
use super::runs::ClassRuns;
use super::syntax::{one_character, parse, set_of};
use crate::base::error::Unencodable;
use crate::base::vectors::Vectors;

pub struct SplitStep {
    pub(super) finder: StepFinder,
    behavior: Behavior,
    invert: bool,
}

pub enum StepFinder {
    Runs(ClassRuns),
    Known {
        rules: KnownPattern,
        pattern: String,
        /// For the texts that the rules do not cover. It is made for the first of them.
        automaton: OnceCell<Automaton>,
    },
    Automaton(Automaton),
    Piecewise(Piecewise),
}

#[derive(Default)]
pub struct StepScratch {
    matches: Matches,
    automaton: AutomatonScratch,
}

impl SplitStep {
    /// Matches up to `longest` characters of a class, which is in the `regex` crate's syntax.
    pub fn runs(
        class: &str,
        longest: Option<usize>,
        behavior: Behavior,
        form: TextForm,
    ) -> Result<Self, Unencodable> {
        Ok(Self {
            finder: StepFinder::Runs(ClassRuns::new(set_of(class)?, longest, form)),
            behavior,
            invert: false,
        })
    }

    pub fn pattern(
        pattern: &str,
        behavior: Behavior,
        invert: bool,
        form: TextForm,
    ) -> Result<Self, Unencodable> {
        // A known pattern leaves no gaps, so to remove those is to isolate its matches.
        let isolates = behavior == Behavior::Isolated || behavior == Behavior::Removed && invert;
        if isolates
            && form == TextForm::Utf8
            && let Some(rules) = KnownPattern::recognise(pattern)?
        {
            return Ok(Self {
                finder: StepFinder::Known {
                    rules,
                    pattern: pattern.into(),
                    automaton: OnceCell::new(),
                },
                behavior: Behavior::Isolated,
                invert: false,
            });
        }
        refuse_other_dialect(pattern)?;
        let pattern = respelled(pattern);
        let tree = parse(&pattern)?;
        let finder = if let Some(runs) = runs_of(&tree, form) {
            StepFinder::Runs(runs)
        } else if let Some(automaton) = automaton_of(&tree, form) {
            StepFinder::Automaton(automaton)
        } else {
            let regex = SplitRegex::new(&pattern)?;
            return Self::piecewise(
                Piecewise::Regex {
                    regex,
                    behavior,
                    invert,
                },
                form,
            );
        };
        Ok(Self {
            finder,
            behavior,
            invert,
        })
    }

    pub fn piecewise(step: Piecewise, form: TextForm) -> Result<Self, Unencodable> {
        if form == TextForm::MappedBytes {
            return Err("a step after ByteLevel is too intricate to run on bytes".into());
        }
        Ok(Self {
            finder: StepFinder::Piecewise(step),
            behavior: Behavior::Removed,
            invert: true,
        })
    }

    pub fn run(
        &self,
        vectors: Vectors,
        text: &str,
        pieces: &mut Pieces,
        scratch: &mut StepScratch,
    ) -> Result<(), Unencodable> {
        let (cuts, matches) = (&pieces.cuts, &mut scratch.matches);
        matches.edges.fit(text.len());
        matches.inside.fit(text.len());
        let mut by_automaton = |automaton: &Automaton, matches: &mut Matches| {
            vectors.run(
                #[inline(always)]
                |vectors| {
                    automaton.find(
                        vectors,
                        text.as_bytes(),
                        cuts,
                        &mut scratch.automaton,
                        matches,
                    )
                },
            );
        };
        match &self.finder {
            StepFinder::Runs(runs) => vectors.run(
                #[inline(always)]
                |vectors| runs.find(vectors, text.as_bytes(), cuts, matches),
            ),
            StepFinder::Known {
                rules,
                pattern,
                automaton,
            } => {
                let found = vectors.run(
                    #[inline(always)]
                    |vectors| rules.find(vectors, text, cuts, matches),
                );
                if found.is_err() {
                    let automaton = automaton.get_or_try_init(|| {
                        let built = automaton_of(&parse(pattern)?, TextForm::Utf8);
                        built.ok_or(Unencodable::from("a known pattern has no automaton"))
                    })?;
                    by_automaton(automaton, matches);
                }
            }
            StepFinder::Automaton(automaton) => by_automaton(automaton, matches),
            StepFinder::Piecewise(step) => step.find(text, pieces, matches)?,
        }
        pieces.cut(matches, self.behavior, self.invert);
        Ok(())
    }
}

/// For the patterns `x`, `x+` and `x{1,n}`.
fn runs_of(pattern: &Expr, form: TextForm) -> Option<ClassRuns> {
    let (part, longest) = match pattern {
        Expr::Repeat {
            child,
            lo: 1,
            hi,
            greedy: true,
        } => (&**child, (*hi != usize::MAX).then_some(*hi)),
        _ => (pattern, Some(1)),
    };
    Some(ClassRuns::new(one_character(part)?, longest, form))
}

fn automaton_of(pattern: &Expr, form: TextForm) -> Option<Automaton> {
    Automaton::new(&Program::compile(pattern)?, form)
}
