//! Which member of a mixture each position draws from, and how often that was drawn before.
//!
//! Each node of a Huffman tree over the weights divides its positions between its children by
//! rounding, so it errs by at most half a row. A leaf feels each ancestor's error scaled by its
//! share of that node, and in such a tree those shares fall at least as 1, 1, 1/2, 1/3, 1/5:
//! under two rows in all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::{Error, Result};

pub struct MixtureOrder {
    /// Members first, then each join in the order it was made.
    weights: Vec<u64>,
    joins: Vec<(usize, usize)>,
}

impl MixtureOrder {
    pub fn new(mut weights: Vec<u64>) -> Result<Self> {
        let total = weights
            .iter()
            .try_fold(0_u64, |total, &weight| total.checked_add(weight));
        if !total.is_some_and(|total| (1..1 << 63).contains(&total)) {
            return Err(Error::Argument(
                "weights must sum to between 1 and 2^63".into(),
            ));
        }
        let mut lightest: BinaryHeap<_> = weights.iter().copied().zip(0..).map(Reverse).collect();
        let mut joins = Vec::new();
        while let (Some(Reverse(left)), Some(Reverse(right))) = (lightest.pop(), lightest.pop()) {
            lightest.push(Reverse((left.0 + right.0, weights.len())));
            weights.push(left.0 + right.0);
            joins.push((left.1, right.1));
        }
        Ok(Self { weights, joins })
    }

    fn members(&self) -> usize {
        self.weights.len() - self.joins.len()
    }

    /// How many of the first `count` positions of `node` go to its child `left`.
    fn to_left(&self, node: usize, left: usize, count: u64) -> u64 {
        let (part, whole) = (
            u128::from(self.weights[left]),
            u128::from(self.weights[node].max(1)),
        );
        ((u128::from(count) * part + whole / 2) / whole) as u64
    }

    /// The member at `position`, and how often it was drawn before.
    pub fn at(&self, mut position: u64) -> (usize, u64) {
        let mut node = self.weights.len() - 1;
        while let Some(join) = node.checked_sub(self.members()) {
            let (left, right) = self.joins[join];
            let before = self.to_left(node, left, position);
            (node, position) = match self.to_left(node, left, position + 1) > before {
                true => (left, before),
                false => (right, position - before),
            };
        }
        (node, position)
    }

    /// How often each member is drawn in the first `positions` positions.
    pub fn draws(&self, positions: u64) -> Vec<u64> {
        let mut counts = vec![0; self.weights.len()];
        counts[self.weights.len() - 1] = positions;
        for (join, &(left, right)) in self.joins.iter().enumerate().rev() {
            let node = self.members() + join;
            counts[left] = self.to_left(node, left, counts[node]);
            counts[right] = counts[node] - counts[left];
        }
        counts.truncate(self.members());
        counts
    }

    /// How often each member is drawn at those positions.
    pub fn draws_in(&self, positions: Range<u64>) -> Vec<u64> {
        let before = self.draws(positions.start);
        let after = self.draws(positions.end.max(positions.start));
        after
            .iter()
            .zip(before)
            .map(|(to, from)| to - from)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prefix_is_within_two_rows_of_its_share() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..200 {
            let count = random.usize(1..20);
            let weights: Vec<u64> = (0..count)
                .map(|_| random.u64(1..1000).pow(random.u32(1..4)))
                .collect();
            let total: u64 = weights.iter().sum();
            let (order, mut drawn) = (MixtureOrder::new(weights.clone()).unwrap(), vec![0; count]);
            for position in 0..1000 {
                let (member, before) = order.at(position);
                assert_eq!(before, drawn[member]);
                drawn[member] += 1;
                for (&rows, &weight) in drawn.iter().zip(&weights) {
                    assert!((rows * total).abs_diff((position + 1) * weight) < 2 * total);
                }
            }
            assert_eq!(order.draws(1000), drawn);
        }
    }
}
