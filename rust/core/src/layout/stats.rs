//! What a layout makes of the documents, in numbers.

use serde::Serialize;

/// The documents hold `tokens - tokens_repeated + tokens_dropped` tokens.
#[derive(Clone, Copy, Debug, Default, Serialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct LayoutStats {
    pub rows: u64,
    pub tokens: u64,
    pub tokens_repeated: u64,
    pub tokens_dropped: u64,
    pub documents_cut: u64,
    pub documents_truncated: u64,
    pub documents_dropped: u64,
}
