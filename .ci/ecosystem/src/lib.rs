//! The lines that docs/libraries.md shows. Each file here stands there word for word.

pub mod postgres;
pub mod postgres_timeout;
pub mod redis;
pub mod reqwest;
pub mod sqlite;
