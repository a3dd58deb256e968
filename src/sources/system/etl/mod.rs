//! Reads Windows' `.etl` traces.
