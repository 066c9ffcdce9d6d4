//! A file's BLAKE3 hash, by way of a hash for each of its blocks.
//!
//! BLAKE3 is a tree, and a block's hash is that of its subtree. So each byte is hashed once, blocks
//! can be hashed in any order, and their hashes join into the one that `b3sum` gives for the file.

use blake3::hazmat::{HasherExt, Mode, merge_subtrees_non_root, merge_subtrees_root};

pub const HASH_BLOCK_BYTES: usize = 64 << 10;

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

/// Hashes the blocks of a file that comes in pieces of any size.
#[derive(Default)]
pub struct BlockHasher {
    hashes: Vec<BlockHash>,
    /// The newest block. It waits until a byte follows it, since it may be the last.
    pending: Vec<u8>,
}

impl BlockHasher {
    pub fn update(&mut self, mut bytes: &[u8]) {
        while self.pending.len() + bytes.len() > HASH_BLOCK_BYTES {
            let (rest_of_block, following) = bytes.split_at(HASH_BLOCK_BYTES - self.pending.len());
            let block = if self.pending.is_empty() {
                rest_of_block
            } else {
                self.pending.extend_from_slice(rest_of_block);
                &self.pending
            };
            self.hashes
                .push(block_hash(self.hashes.len(), block, false));
            self.pending.clear();
            bytes = following;
        }
        self.pending.extend_from_slice(bytes);
    }

    pub fn finish(mut self) -> Vec<BlockHash> {
        if !self.pending.is_empty() {
            self.hashes
                .push(block_hash(self.hashes.len(), &self.pending, true));
        }
        self.hashes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_hashes_join_into_the_plain_blake3_however_the_bytes_come() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut content = vec![0; 9 * HASH_BLOCK_BYTES + 1];
        random.fill(&mut content);
        let edges = (1..=9).flat_map(|blocks| [-1, 0, 1].map(|off| blocks * 65_536 + off));
        for size in edges.chain([0, 1, 1025]) {
            let file = &content[..size as usize];
            let (mut hasher, mut rest) = (BlockHasher::default(), file);
            while !rest.is_empty() {
                let most = [100, HASH_BLOCK_BYTES, 3 * HASH_BLOCK_BYTES][random.usize(..3)];
                let (piece, following) = rest.split_at(random.usize(..=most).min(rest.len()));
                hasher.update(piece);
                rest = following;
            }
            let blocks = hasher.finish();
            assert_eq!(blocks.len(), file.len().div_ceil(HASH_BLOCK_BYTES));
            assert_eq!(file_hash(&blocks), blake3::hash(file), "{size} bytes");
        }
    }
}
