//! `top`: tables of what takes the most.

mod callers;
mod columns;
mod compare;
mod hottest;
mod options;
mod rows;
mod run;

pub use options::TopOptions;
pub use run::run;
