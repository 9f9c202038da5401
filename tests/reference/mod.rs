//! The papers and the network in plain `f64` loops, to read beside the equations. It takes
//! numbers from the engine's data types, and shares no arithmetic with it.

// Indices are clearer than iterators where the code follows a formula.
#![allow(clippy::needless_range_loop)]

pub mod algebra;
pub mod inference;
pub mod methods;
pub mod network;
pub mod table;
pub mod training;
