//! Data structures and settings. Nothing here knows of tasks.

pub mod current;
mod pacer;
mod queue;
mod random;
mod settings;
mod share;
mod short_queue;
mod timers;

pub use pacer::{Pacer, TURNS_PER_ROUND};
pub use queue::{Key, Queue};
pub use random::Random;
pub use settings::{Idle, Settings, Watching};
pub use share::{PARTS_FOR_OTHERS, Share};
pub use short_queue::{ShortQueue, Ticket};
pub use timers::{TimerKey, Timers, later};
