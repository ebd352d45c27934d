//! How a pair or a loop is doing: its verdict, with the reason in a word and in sentences.

pub mod state;
pub mod status;
