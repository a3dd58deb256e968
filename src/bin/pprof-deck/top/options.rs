//! The options of `top`.

use clap::Args;
use pprof_deck::report::{Grouping, Report, format_amount};
use std::path::PathBuf;

#[derive(Args)]
#[command(next_help_heading = "Table")]
pub struct TopOptions {
    /// How many rows to list, or 0 for all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    rows: usize,
    /// Sort by a function with all that it calls, not by the function alone
    #[arg(long)]
    pub cum: bool,
    /// What a row is: function, line, module, or label:KEY
    #[arg(long, value_name = "WHAT", default_value = "function", value_parser = parse_grouping)]
    pub by: Grouping,
    /// List the callers and callees of the function with this name, or else of those whose names contain it
    #[arg(long, value_name = "TEXT", conflicts_with = "base")]
    pub callers: Option<String>,
    /// Compare with this earlier profile, and list what changed the most
    #[arg(long, value_name = "FILE")]
    pub base: Option<PathBuf>,
    /// With --base, first scale INPUT to the same total
    #[arg(long, requires = "base")]
    pub normalize: bool,
    /// The values to show, such as alloc_space [default: the profile's own, else its last]
    #[arg(short, long, value_name = "NAME")]
    pub sample_type: Option<String>,
    /// Show names with their return types, template arguments and parameters
    #[arg(long)]
    pub full_names: bool,
    /// Show whole numbers in the profile's own unit, not 1.25s or 3.50MiB
    #[arg(long)]
    exact: bool,
}

impl TopOptions {
    /// How many of `rows` are listed.
    pub fn shown(&self, rows: usize) -> usize {
        if self.rows == 0 { rows } else { rows.min(self.rows) }
    }

    pub fn amount(&self, value: impl Into<i128>, unit: &str) -> String {
        if self.exact { value.into().to_string() } else { format_amount(value.into(), unit) }
    }

    /// `cpu/nanoseconds`. Millionths are shown as fractions of a count, unless the amounts are exact.
    pub fn sample_type_name(&self, report: &Report) -> String {
        match report.sample_type() {
            (name, "millionths") if !self.exact => format!("{name}/count"),
            (name, unit) => format!("{name}/{unit}"),
        }
    }

    /// The heading of the last column.
    pub fn row_kind(&self) -> &'static str {
        match self.by {
            Grouping::Line => "line",
            Grouping::Module => "module",
            Grouping::Label(_) => "value",
            _ => "function",
        }
    }
}

fn parse_grouping(text: &str) -> Result<Grouping, &'static str> {
    match (text, text.strip_prefix("label:")) {
        ("function", _) => Ok(Grouping::Function),
        ("line", _) => Ok(Grouping::Line),
        ("module", _) => Ok(Grouping::Module),
        (_, Some(key)) if !key.is_empty() => Ok(Grouping::Label(key.into())),
        _ => Err("it must be function, line, module, or label:KEY such as label:thread"),
    }
}
