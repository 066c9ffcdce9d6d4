//! The vocabulary as it grows.

use std::collections::HashMap;

use tk_encode::utils::byte_level::BYTES_CHAR_LOOKUP;

use crate::base::memory;

/// A byte's value, or 256 plus the number of the merge that made it. Ids are in another order.
pub type Symbol = u32;
pub type SymbolPair = (Symbol, Symbol);

#[derive(Debug, Default, PartialEq)]
pub struct Learned {
    /// By id, as `tokenizer.json` spells them.
    pub tokens: Vec<String>,
    /// The ids that each merge joins.
    pub merges: Vec<(u32, u32)>,
}

pub struct Tokens {
    pub learned: Learned,
    /// For each symbol, its id and its number of bytes.
    ids: Vec<u32>,
    pub lengths: Vec<u32>,
    special_ids: HashMap<String, u32>,
}

impl Tokens {
    /// The special tokens come first, and then the bytes in the order of ByteLevel's letters.
    pub fn new(special: &[String]) -> Self {
        let mut tokens = Self {
            learned: Learned::default(),
            ids: vec![0; 256],
            lengths: vec![1; 256],
            special_ids: HashMap::new(),
        };
        for token in special {
            let id = tokens.id_for(token.clone());
            tokens.special_ids.insert(token.clone(), id);
        }
        let mut letters: Vec<(char, usize)> = BYTES_CHAR_LOOKUP.into_iter().zip(0..).collect();
        letters.sort_unstable();
        for (letter, byte) in letters {
            tokens.ids[byte] = tokens.id_for(letter.into());
        }
        tokens
    }

    /// A token that is spelt like a special one shares its id. No other can be made twice, since
    /// the same bytes merge in the same way wherever nothing has joined across their ends.
    fn id_for(&mut self, token: String) -> u32 {
        if let Some(&id) = self.special_ids.get(&token) {
            return id;
        }
        self.learned.tokens.push(token);
        self.learned.tokens.len() as u32 - 1
    }

    pub fn ids_of(&self, (left, right): SymbolPair) -> (u32, u32) {
        (self.ids[left as usize], self.ids[right as usize])
    }

    /// Records a merge, and gives the symbol that it makes.
    pub fn join(&mut self, (left, right): SymbolPair) -> Symbol {
        let ids = self.ids_of((left, right));
        let parts = [ids.0, ids.1].map(|id| &*self.learned.tokens[id as usize]);
        let mut joined = String::new();
        memory::or_run_out(joined.try_reserve(parts[0].len() + parts[1].len()));
        joined.extend(parts);
        let id = self.id_for(joined);
        self.learned.merges.push(ids);
        self.ids.push(id);
        self.lengths
            .push(self.lengths[left as usize] + self.lengths[right as usize]);
        self.ids.len() as Symbol - 1
    }
}
