//! Reads asset lists, and plans changes to the register. Nothing here does I/O or reads a clock.

mod columns;
mod edit;
mod import;
mod numbers;
mod row;
mod sheet;

pub use columns::{ColumnNames, LENGTHS, millimetres_in};
pub use edit::{Calibration, Target, install, restore, retire, rezero};
pub use import::{Import, Plan, Refusal};
pub use sheet::Sheet;
