//! From registers and stack memory to addresses.
