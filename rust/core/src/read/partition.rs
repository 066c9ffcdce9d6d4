//! Folders named `key=value`, as Hive, Spark and Arrow write them, are fields of the records below.

use percent_encoding::percent_decode_str;

use super::Reading;
use super::name::position_of;

/// The folder of the records that have no value.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// For each field of `reading`, the value that a folder in `path` gives it. The nearest one wins.
pub fn partition_values(path: &str, reading: &Reading) -> Vec<Option<String>> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut folders = Vec::new();
    for name in path.split(std::path::is_separator) {
        match name {
            "" | "." => {}
            ".." => drop(folders.pop()),
            _ => folders.push(name),
        }
    }
    // The file's own name is no folder.
    folders.pop();
    let (keys, values): (Vec<String>, Vec<String>) = folders
        .iter()
        .rev()
        .filter_map(|folder| folder.split_once('='))
        .map(|(key, value)| (decoded(key), decoded(value)))
        .unzip();
    let value_of = |(index, field): (usize, &String)| {
        let value = &values[position_of(field, &keys)?];
        // A folder's name is never a document.
        (index >= reading.text_fields && value != NULL_PARTITION).then(|| value.clone())
    };
    reading.fields.iter().enumerate().map(value_of).collect()
}
