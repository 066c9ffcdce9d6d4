//! What a column can hold. Each value fits some types, and its column has the first that all fit.

use std::ops::{BitAnd, Range};

use serde::{Deserialize, Serialize};

/// In the order of preference.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    Bool,
    Int64,
    Uint64,
    Float64,
    Text,
}

impl ColumnType {
    const ALL: [Self; 5] = [
        Self::Bool,
        Self::Int64,
        Self::Uint64,
        Self::Float64,
        Self::Text,
    ];
}

/// A set of types.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(from = "Vec<ColumnType>", into = "Vec<ColumnType>")]
pub struct TypeSet(u8);

impl TypeSet {
    pub const NONE: Self = Self(0);
    pub const ANY: Self = Self((1 << ColumnType::ALL.len()) - 1);

    pub const fn with(self, member: ColumnType) -> Self {
        Self(self.0 | 1 << member as u8)
    }

    pub fn has(self, member: ColumnType) -> bool {
        self.with(member) == self
    }

    pub fn preferred(self) -> Option<ColumnType> {
        ColumnType::ALL.into_iter().find(|&member| self.has(member))
    }
}

impl BitAnd for TypeSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl From<Vec<ColumnType>> for TypeSet {
    fn from(members: Vec<ColumnType>) -> Self {
        members.into_iter().fold(Self::NONE, Self::with)
    }
}

impl From<TypeSet> for Vec<ColumnType> {
    fn from(types: TypeSet) -> Self {
        let all = ColumnType::ALL.into_iter();
        all.filter(|&member| types.has(member)).collect()
    }
}

/// One document's entry in one column, in the form of each type that it fits.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct KeptValue {
    /// A gap fits any.
    pub types: TypeSet,
    /// A boolean, or the bits of an integer.
    pub whole: u64,
    pub float: f64,
    /// Where it is spelt, in a buffer that comes with it.
    pub text: Range<usize>,
}

impl KeptValue {
    pub const GAP: Self = Self {
        types: TypeSet::ANY,
        whole: 0,
        float: 0.0,
        text: 0..0,
    };

    pub fn is_gap(&self) -> bool {
        self.types == TypeSet::ANY
    }
}

/// A column's section of a shard's file. The sections lie end to end.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ListedColumn {
    pub name: String,
    /// Those that all of its values fit. It is stored as the preferred one, and as any text.
    pub types: TypeSet,
    /// How many documents have one.
    pub values: u64,
    pub bytes: u64,
}
