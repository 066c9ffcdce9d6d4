//! What to tell the user of a JSON record whose text is not where `--field` says.

use super::json_members::{Member, Members};
use super::name::position_of;

const MEMBERS_EXAMINED: usize = 30;

const MAX_WRAPPING: usize = 3;

const PANDAS: &str = "This is a whole table in one object, as pandas writes it by default. \
    Write it with to_json(orient=\"records\", lines=True)";

fn members(json: &[u8], at: usize) -> Vec<Member> {
    Members::of(json, at).map_or(Vec::new(), |all| all.first(MEMBERS_EXAMINED))
}

pub fn keys(json: &[u8], at: usize) -> Vec<String> {
    members(json, at).into_iter().map(|it| it.key).collect()
}

/// None unless the record has a shape that holds many documents. `is_item` says that it lies in a
/// list already.
pub fn on_shape(json: &[u8], field: &str, is_item: bool) -> Option<String> {
    let top = members(json, 0);
    let names: Vec<&str> = top.iter().map(|member| &*member.key).collect();
    let are_row_numbers =
        |keys: &[String]| !keys.is_empty() && keys.iter().all(|key| key.parse::<i64>().is_ok());
    let column = position_of(field, &names).map(|index| keys(json, top[index].start));
    let is_by_column = column.is_some_and(|keys| are_row_numbers(&keys));
    let is_by_row = are_row_numbers(&keys(json, 0)) && top[0].opener == b'{';
    if is_by_column || is_by_row || names == ["columns", "index", "data"] {
        return Some(PANDAS.into());
    }
    let (first_key, rest) = field.split_once('.').unwrap_or((field, ""));
    if top
        .iter()
        .any(|it| it.opener == b'[' && it.key == first_key)
    {
        return Some(match (rest, is_item) {
            ("", false) => "If the file is this one object, and each item is a document, \
                say --format json"
                .into(),
            _ => format!(
                "The items of {first_key:?} are documents only in a .json file that is one object, \
                 with no other list around them. Write a record for each"
            ),
        });
    }
    let paths = fields_in_lists(json, 0, field, MAX_WRAPPING);
    (!is_item && !paths.is_empty()).then(|| {
        format!(
            "Name one with --field. If the file is this one object, read the items of a list \
             with --field {}",
            paths.join(" or ")
        )
    })
}

/// The ways to texts in the lists under the object at `at`: to its strings, or its items' `field`.
fn fields_in_lists(json: &[u8], at: usize, field: &str, depth: usize) -> Vec<String> {
    let mut paths = Vec::new();
    for Member { key, start, opener } in members(json, at) {
        if opener == b'{' && depth > 1 {
            let below = fields_in_lists(json, start, field, depth - 1);
            paths.extend(below.iter().map(|path| format!("{key}.{path}")));
        } else if opener == b'[' && json[start + 1..].trim_ascii_start().starts_with(b"\"") {
            paths.push(key);
        } else if opener == b'[' {
            let item_keys = keys(json, start + 1);
            let found = position_of(field, &item_keys);
            paths.extend(found.map(|index| format!("{key}.{}", item_keys[index])));
        }
    }
    paths
}
