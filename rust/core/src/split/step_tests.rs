//! Every fast way against a backtracking regex, with each width of vectors.

use fastrand::Rng;

use super::alphabet::TextForm;
use super::backtracking::SplitRegex;
use super::cuts::{Behavior, Pieces, WordBatch};
use super::dialect::{refuse_other_dialect, respelled};
use super::known::spellings;
use super::piecewise::Piecewise;
use super::step::{SplitStep, StepFinder, StepScratch};
use crate::base::vectors::Vectors;

const KINDS: &str = "aAsStlLrev'''  \n\n\r\t/!1_ſǅʰéÉ’中٣²😀𝐀\u{301}\u{a0}\u{3000}\0";
const BEHAVIORS: [Behavior; 5] = [
    Behavior::Isolated,
    Behavior::Removed,
    Behavior::Contiguous,
    Behavior::MergedWithPrevious,
    Behavior::MergedWithNext,
];

/// A few kinds of characters, with some runs that are longer than a block.
fn random_text(random: &mut Rng, kinds: &str, runs: usize) -> String {
    let kinds: Vec<char> = kinds.chars().collect();
    let mut chosen = vec!['\0'; random.usize(2..9)];
    chosen.fill_with(|| kinds[random.usize(..kinds.len())]);
    let mut text = String::new();
    for _ in 0..random.usize(1..runs) {
        let length = *[2, 2, 3, 4, 30, 140].get(random.usize(..60)).unwrap_or(&1);
        text.extend(std::iter::repeat_n(
            chosen[random.usize(..chosen.len())],
            length,
        ));
    }
    text
}

fn words<'t>(step: &SplitStep, vectors: Vectors, text: &'t str, cuts: &[usize]) -> Vec<&'t str> {
    let mut pieces = Pieces::default();
    pieces.reset(text.len());
    cuts.iter().for_each(|at| pieces.cuts.insert(*at));
    step.run(vectors, text, &mut pieces, &mut StepScratch::default())
        .unwrap();
    let (mut words, mut next, mut batch) = (Vec::new(), 0, WordBatch::default());
    while let Some(spans) = pieces.next_words(vectors, &mut next, &mut batch) {
        words.extend(spans.iter().map(|span| &text[span.range()]));
    }
    words
}

/// Half of the texts come cut by an earlier step. Returns the way that the pattern takes.
fn compare(
    (pattern, behavior, invert): (&str, Behavior, bool),
    random: &mut Rng,
    texts: impl IntoIterator<Item = String>,
) -> StepFinder {
    let step = SplitStep::pattern(pattern, behavior, invert, TextForm::Utf8).unwrap();
    let regex = SplitRegex::new(&respelled(pattern)).unwrap();
    let oracle = Piecewise::Regex {
        regex,
        behavior,
        invert,
    };
    let oracle = SplitStep::piecewise(oracle, TextForm::Utf8).unwrap();
    for text in texts {
        let rarity = if random.bool() {
            random.usize(2..40)
        } else {
            usize::MAX
        };
        let places = text.char_indices().map(|(at, _)| at);
        let cuts: Vec<usize> = places.filter(|_| random.usize(..rarity) == 0).collect();
        let expected = words(&oracle, Vectors::available()[0], &text, &cuts);
        for vectors in Vectors::available() {
            assert_eq!(
                words(&step, vectors, &text, &cuts),
                expected,
                "{pattern} {behavior:?} {invert} on {text:?} cut at {cuts:?} with {vectors:?}"
            );
        }
    }
    step.finder
}

#[test]
fn known_patterns() {
    let mut random = Rng::with_seed(1);
    for (pattern, ..) in spellings() {
        let kinds = [KINDS, "''sSlLa中", "aA中\u{301}1", " \n\u{a0}!/a"].repeat(600);
        let texts: Vec<_> = kinds
            .iter()
            .map(|kinds| random_text(&mut random, kinds, 80))
            .collect();
        let way = compare((&pattern, Behavior::Isolated, false), &mut random, texts);
        assert!(matches!(way, StepFinder::Known { .. }));
    }
}

#[test]
fn runs_with_every_behavior() {
    let mut random = Rng::with_seed(2);
    for pattern in [
        " ",
        "中",
        r"\p{N}{1,3}",
        r"\p{L}{1,2}",
        r"\s+",
        r"[^a]{1,70}",
    ] {
        for (behavior, invert) in BEHAVIORS
            .into_iter()
            .flat_map(|it| [(it, false), (it, true)])
        {
            let texts: Vec<_> = (0..100)
                .map(|_| random_text(&mut random, KINDS, 80))
                .collect();
            let way = compare((pattern, behavior, invert), &mut random, texts);
            assert!(matches!(way, StepFinder::Runs(_)));
        }
    }
}

#[test]
fn published_patterns_have_automata() {
    let patterns = [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
        r" ?[^(\s|[.,!?…。，、।۔،])]+",
        r"\d{1,3}(?=(?:\d{3})*\b)",
        r"(?=(\d{3})+(?!\d))",
        r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
        r"\s+$",
        // On a run of digits, a lane's wrong guess never meets the true state.
        "[0-9][0-9][0-9]",
    ];
    let mut random = Rng::with_seed(3);
    for pattern in patterns {
        let mut texts: Vec<_> = (0..20)
            .map(|_| random_text(&mut random, KINDS, 4000))
            .collect();
        texts.extend(["1".repeat(4500), "1".repeat(1001)]);
        let way = compare((pattern, Behavior::Isolated, false), &mut random, texts);
        assert!(matches!(way, StepFinder::Automaton(_)), "{pattern}");
    }
}

fn random_pattern(random: &mut Rng, depth: usize) -> String {
    let characters = ["a", "é", " ", r"\n", ".", "[a1]", "[^a]", r"\s", "(?i:A)"];
    let repeats = [
        "", "", "", "?", "*", "+", "{2}", "{1,3}", "??", "+?", "?+", "*+", "++",
    ];
    let tests = ["^", "$", r"\A", r"\z", "(?<=a)", "(?<! )", "(?<=a|^)"];
    let mut pattern = String::new();
    for index in 0..random.usize(1..5) {
        if index > 0 && random.usize(..3) == 0 {
            pattern.push('|');
        }
        let choices = if depth == 0 { 6 } else { 9 };
        pattern += &match random.usize(..choices) {
            0..5 => [
                random.choice(characters).unwrap(),
                random.choice(repeats).unwrap(),
            ]
            .concat(),
            5 => random.choice(tests).unwrap().to_owned(),
            6 => format!("(?={})", random_pattern(random, depth - 1)),
            7 => format!("(?!{})", random_pattern(random, depth - 1)),
            _ => {
                let repeat = random.choice(["", "?", "{2}"]).unwrap();
                let kind = random.choice([':', '>']).unwrap();
                format!("(?{kind}{}|1a){repeat}", random_pattern(random, depth - 1))
            }
        };
    }
    pattern
}

#[test]
fn random_patterns() {
    let (mut random, mut automata) = (Rng::with_seed(4), 0);
    for _ in 0..1000 {
        let pattern = random_pattern(&mut random, 2);
        if refuse_other_dialect(&pattern).is_err() {
            continue;
        }
        let (behavior, invert) = (random.choice(BEHAVIORS).unwrap(), random.bool());
        let mut text = |_| {
            random_text(&mut random, "aé \n1", 30)
                .chars()
                .take(70)
                .collect()
        };
        let texts: Vec<String> = (0..10).map(&mut text).collect();
        let way = compare((&pattern, behavior, invert), &mut random, texts);
        automata += usize::from(matches!(way, StepFinder::Automaton(_)));
    }
    assert!(automata > 800, "{automata}");
}
