//! Content that is no text of any kind. These rules only ever refuse a file.

use super::Format;

const LZ4: &str = "this is an lz4 archive, which is not read. \
    Decompress it with `lz4 -d`, or pipe it in from `lz4cat`";
const ARCHIVE: &str = "this is a zip, tar, 7z or rar archive. Unpack it first";
const TOKENS: &str = "this is an array of numbers, such as token ids, not text. \
    Pack the text that it was made from";
const BINARY: &str = "this is binary data, not text: token ids, or a compression other than \
    gzip, zstd, xz and bzip2. To read it anyway, say --format text";

/// How each kind of file starts, by its own specification.
const SIGNATURES: [(&[u8], &str); 12] = [
    (
        b"version https://git-lfs.github.com/spec/",
        "this is a Git LFS pointer, not the data. Run `git lfs pull`",
    ),
    (b"PK\x03\x04", ARCHIVE),
    (b"7z\xbc\xaf\x27\x1c", ARCHIVE),
    (b"Rar!\x1a\x07", ARCHIVE),
    (b"\x04\x22\x4d\x18", LZ4),
    (b"\x02\x21\x4c\x18", LZ4),
    (
        b"\xff\x06\0\0sNaPpY",
        "this is a Snappy archive, which is not read. Decompress it first",
    ),
    (
        b"Obj\x01",
        "this is Avro, which is not read. Convert it to Parquet or JSONL",
    ),
    (b"\x93NUMPY", TOKENS),
    (b"MMIDIDX\0\0", TOKENS),
    // llm.c's shards of uint16 and of uint32.
    (&20240520_u32.to_le_bytes(), TOKENS),
    (&20240801_u32.to_le_bytes(), TOKENS),
];

/// The extensions of a bale's arrays, and of the exports that have no signature.
const ARRAY_EXTENSIONS: [&str; 6] = ["offsets", "origins", "hashes", "bin", "ds", "index"];

/// Parquet or Arrow, if the content starts as one of them does.
pub fn table_format(magic: &[u8]) -> Option<Format> {
    // A page header or the footer follows Parquet's magic, so text that starts "PAR1" is no match.
    if magic.starts_with(b"PAR1\x15") {
        Some(Format::Parquet)
    } else if magic.starts_with(b"ARROW1\0\0") || magic.starts_with(&[0xff; 4]) {
        Some(Format::Arrow)
    } else {
        None
    }
}

/// By the first bytes as they are stored, before any decoding.
pub fn by_signature(start: &[u8]) -> Option<&'static str> {
    if table_format(start).is_some() {
        return Some("this is Parquet or Arrow inside an archive. Decompress it first");
    }
    let found = SIGNATURES.iter().find(|(it, _)| start.starts_with(it));
    found.map(|&(_, cause)| cause)
}

/// Why decoded content that starts with `head` cannot be read in any format.
pub fn in_any_format(head: &[u8], extension: &str) -> Option<&'static str> {
    let nuls = head.iter().filter(|&&byte| byte == 0).count();
    if head.get(257..262) == Some(b"ustar") && nuls > 0 {
        Some(ARCHIVE)
    } else if nuls < 2 || nuls * 5 <= head.len() {
        None
    } else if ARRAY_EXTENSIONS.contains(&extension) {
        Some(TOKENS)
    } else {
        Some(
            "this is binary data, or UTF-16 without a byte order mark. \
             If it is that, say --encoding utf-16le",
        )
    }
}

/// Why content that nothing else has claimed is not plain text either.
pub fn as_plain_text(head: &[u8], extension: &str) -> Option<&'static str> {
    // Text has tabs, line ends and colour codes. One in ten random bytes is another control.
    let is_odd = |byte: &&u8| matches!(byte, 0..=0x07 | 0x0e..=0x1a | 0x1c..=0x1f);
    if head.iter().filter(is_odd).count() * 20 <= head.len() {
        return None;
    }
    if ARRAY_EXTENSIONS.contains(&extension) {
        return Some(TOKENS);
    }
    // The head may end within a character.
    let is_invalid = str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
    is_invalid.then_some(BINARY)
}
