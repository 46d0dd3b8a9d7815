//! The lines that docs/libraries.md shows. Each file here stands there word for word.

pub mod async_redis;
pub mod inside_tokio;
pub mod postgres;
pub mod redis;
pub mod reqwest;
pub mod sqlite;
pub mod tokio_postgres;
pub mod tonic;
