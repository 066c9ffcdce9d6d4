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

/// What the first member that the field names turns out to be.
enum Reached {
    List(WrappedList),
    Other,
}

/// The list that `field` leads to in the object that `json` starts with, if there is one.
pub fn find(json: &[u8], field: &str) -> Result<Option<WrappedList>, Problem> {
    Ok(match search(json, 0, field)? {
        Some(Reached::List(list)) => Some(list),
        _ => None,
    })
}

fn search(json: &[u8], at: usize, field: &str) -> Result<Option<Reached>, Problem> {
    let Some(mut members) = Members::of(json, at) else {
        return Ok(None);
    };
    while let Some(member) = members.next()? {
        let Some(matched) = match_name(field, member.key.as_bytes()) else {
            continue;
        };
        let mut reached = match (member.opener, matched.rest) {
            (b'[', _) => Some(Reached::List(WrappedList {
                start: member.start,
                keys: Vec::new(),
            })),
            (_, None) => Some(Reached::Other),
            (_, Some(rest)) => search(json, member.start, rest)?,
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
    pub fn lies_on(&self, field: &str) -> bool {
        match_name(field, self.keys.join(".").as_bytes()).is_some()
    }

    pub fn is_all_of(&self, field: &str) -> bool {
        match_name(field, self.keys.join(".").as_bytes()).is_some_and(|it| it.rest.is_none())
    }

    /// What `field` is called within an item: the list's keys may lead it or be left out.
    pub fn field_within(&self, field: &str) -> String {
        let matched = match_name(field, self.keys.join(".").as_bytes());
        matched.and_then(|it| it.rest).unwrap_or(field).into()
    }
}
