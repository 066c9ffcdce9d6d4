//! Work files and cached facts, which no manifest lists. Each starts with a line that holds the
//! BLAKE3 hash of the rest, so that a torn or damaged one is never taken for sound.

use std::io::ErrorKind;
use std::path::Path;

use super::{Algorithm, Durability, Staged};
use crate::{Error, Result};

/// The hash's hex digits, and a line end.
const SEAL_BYTES: usize = 2 * blake3::OUT_LEN + 1;

/// The line that goes before `content`.
pub fn seal_of(content: &[u8]) -> String {
    Algorithm::Blake3.hash_of(content) + "\n"
}

/// The content of a whole sealed `file`. None if it is damaged.
pub fn unsealed(file: &[u8]) -> Option<&[u8]> {
    let (seal, content) = file.split_at_checked(SEAL_BYTES)?;
    (seal == seal_of(content).as_bytes()).then_some(content)
}

pub fn write(path: &Path, content: &[u8], durability: Durability) -> Result<()> {
    let mut file = Staged::beside(path)?;
    file.write(seal_of(content).as_bytes())?;
    file.write(content)?;
    file.finish(path, durability)
}

/// The content. None if the file is absent or damaged.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Error::io(path)(error)),
    };
    if unsealed(&bytes).is_none() {
        return Ok(None);
    }
    bytes.drain(..SEAL_BYTES);
    Ok(Some(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_or_cut_breaks_the_seal() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        assert_eq!(read(&path).unwrap(), None);
        write(&path, b"content", Durability::Expendable).unwrap();
        assert_eq!(read(&path).unwrap().unwrap(), b"content");

        let sound = std::fs::read(&path).unwrap();
        for at in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped[..], &sound[..at]] {
                std::fs::write(&path, damaged).unwrap();
                assert_eq!(read(&path).unwrap(), None);
            }
        }
    }
}
