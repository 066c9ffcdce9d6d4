//! A file that is one JSON object, with its records in a list under a key: `--field data.text`.

use super::json_members::Members;
use super::json_problem::Problem;
use super::name::match_name;

/// A list that a text field leads to, or through.
#[derive(Debug, PartialEq)]
pub struct WrappedList {
    /// Where its bracket is.
    pub start: usize,
    /// The keys of the objects around it.
    pub keys: Vec<String>,
}

/// What the first member that a text field names turns out to be.
enum Reached {
    List(WrappedList),
    Other,
}

/// None if the object that `json` starts with has no such list, or has a text field before it.
pub fn find(json: &[u8], text_fields: &[String]) -> Result<Option<WrappedList>, Problem> {
    let fields: Vec<&str> = text_fields.iter().map(String::as_str).collect();
    Ok(match search(json, 0, &fields)? {
        Some(Reached::List(list)) => Some(list),
        _ => None,
    })
}

fn search(json: &[u8], at: usize, fields: &[&str]) -> Result<Option<Reached>, Problem> {
    let Some(mut members) = Members::of(json, at) else {
        return Ok(None);
    };
    while let Some(member) = members.next()? {
        let matches = fields
            .iter()
            .filter_map(|field| match_name(field, member.key.as_bytes()));
        let rests: Vec<Option<&str>> = matches.map(|matched| matched.rest).collect();
        let mut reached = if rests.is_empty() {
            continue;
        } else if member.opener == b'[' {
            Some(Reached::List(WrappedList {
                start: member.start,
                keys: Vec::new(),
            }))
        } else if rests.contains(&None) {
            Some(Reached::Other)
        } else {
            search(
                json,
                member.start,
                &Vec::from_iter(rests.into_iter().flatten()),
            )?
        };
        if let Some(Reached::List(list)) = &mut reached {
            list.keys.insert(0, member.key);
        }
        if reached.is_some() {
            return Ok(reached);
        }
    }
    Ok(None)
}

impl WrappedList {
    /// What `field` is called within an item: the list's keys may lead it or be left out.
    pub fn field_within(&self, field: &str) -> String {
        let matched = match_name(field, self.keys.join(".").as_bytes());
        matched.and_then(|it| it.rest).unwrap_or(field).into()
    }
}
