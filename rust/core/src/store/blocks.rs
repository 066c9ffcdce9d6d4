//! A file's BLAKE3 hash, by way of a hash for each of its blocks.
//!
//! BLAKE3 is a tree, and a block's hash is that of its subtree. So each byte is hashed once, blocks
//! can be hashed in any order, and their hashes join into the one that `b3sum` gives for the file.

use std::ops::Range;

use blake3::hazmat::{HasherExt, Mode, merge_subtrees_non_root, merge_subtrees_root};

pub const HASH_BLOCK_BYTES: usize = 64 << 10;
/// The same size, for arithmetic on offsets in files.
pub const BLOCK_BYTES: u64 = HASH_BLOCK_BYTES as u64;

pub type BlockHash = [u8; 32];

/// The hash of block number `index`. A file's only block is its whole tree.
pub fn block_hash(index: usize, block: &[u8], is_last: bool) -> BlockHash {
    if index == 0 && is_last {
        return blake3::hash(block).into();
    }
    blake3::Hasher::new()
        .set_input_offset(index as u64 * HASH_BLOCK_BYTES as u64)
        .update(block)
        .finalize_non_root()
}

/// The hash of the file that has these blocks.
pub fn file_hash(blocks: &[BlockHash]) -> blake3::Hash {
    match blocks {
        [] => blake3::hash(&[]),
        [only] => (*only).into(),
        _ => {
            let (left, right) = halves(blocks);
            merge_subtrees_root(&left, &right, Mode::Hash)
        }
    }
}

fn subtree_hash(blocks: &[BlockHash]) -> BlockHash {
    if let [only] = blocks {
        return *only;
    }
    let (left, right) = halves(blocks);
    merge_subtrees_non_root(&left, &right, Mode::Hash)
}

/// The left subtree takes the largest power of two that leaves a block for the right.
fn halves(blocks: &[BlockHash]) -> (BlockHash, BlockHash) {
    let (left, right) = blocks.split_at(blocks.len().next_power_of_two() / 2);
    (subtree_hash(left), subtree_hash(right))
}

/// The hashes of the blocks in `bytes`, which start at block number `first` of their file.
pub fn block_hashes(first: usize, bytes: &[u8], ends_file: bool) -> Vec<BlockHash> {
    let count = bytes.len().div_ceil(HASH_BLOCK_BYTES);
    let blocks = bytes.chunks(HASH_BLOCK_BYTES).enumerate();
    blocks
        .map(|(index, block)| block_hash(first + index, block, ends_file && index + 1 == count))
        .collect()
}

/// The blocks that hold some of `bytes`.
pub fn blocks_in(bytes: Range<u64>) -> Range<u64> {
    bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES)
}

/// The first block that differs from its hash. `content` and `hashes` start at block number `first`
/// of a file that has `count`.
pub fn first_unsound(content: &[u8], first: u64, count: u64, hashes: &[BlockHash]) -> Option<u64> {
    let mut expected = hashes.iter();
    let mut blocks = (first..).zip(content.chunks(HASH_BLOCK_BYTES));
    let unsound = blocks.find(|&(index, block)| {
        expected.next() != Some(&block_hash(index as usize, block, index + 1 == count))
    });
    unsound.map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_hashes_join_into_the_plain_blake3() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut content = vec![0; 9 * HASH_BLOCK_BYTES + 1];
        random.fill(&mut content);
        let edges = (1..=9).flat_map(|blocks| [-1, 0, 1].map(|off| blocks * 65_536 + off));
        for size in edges.chain([0, 1, 1025]) {
            let file = &content[..size as usize];
            let blocks = block_hashes(0, file, true);
            assert_eq!(blocks.len(), file.len().div_ceil(HASH_BLOCK_BYTES));
            assert_eq!(file_hash(&blocks), blake3::hash(file), "{size} bytes");
        }
    }
}
