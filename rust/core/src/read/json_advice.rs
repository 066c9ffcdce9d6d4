//! What to tell the user of a JSON record whose text is not where `--field` says.

use super::json_members::{Member, Members};
use super::name::position_of;

const MEMBERS_EXAMINED: usize = 30;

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
    let mut lists = top.iter().filter(|member| member.opener == b'[');
    let (first_key, _) = field.split_once('.').unwrap_or((field, ""));
    if let Some(list) = lists.clone().find(|list| list.key == first_key) {
        return Some(format!(
            "The items of {:?} are documents only in a .json file that is one object, \
             with no other list around them. Write a record for each",
            list.key
        ));
    }
    let path = lists.find_map(|list| {
        let item_keys = keys(json, list.start + 1);
        let key = &item_keys[position_of(field, &item_keys)?];
        Some(format!("{}.{key}", list.key))
    });
    path.filter(|_| !is_item).map(|path| {
        format!("If the file is this one object, read the items of its list with --field {path}")
    })
}
