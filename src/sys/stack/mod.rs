//! Stacks, and the fibres that run on them.

pub(crate) mod fibre;
mod frame_pointer;
pub(super) mod overflow;
mod peak;
mod pointer;
mod pool;
pub(crate) mod root;
mod size_class;
mod slab;

pub(crate) use peak::measure_peak;
pub(crate) use pool::{DEFAULT_STACK_SIZE, Reservation, SpareReservations, StackPool};
pub(crate) use slab::Owner;
