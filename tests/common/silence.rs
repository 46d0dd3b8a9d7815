//! A log that swallows the notes on planned panics and failures.

struct Silence;

impl log::Log for Silence {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }
    fn log(&self, _: &log::Record) {}
    fn flush(&self) {}
}

pub fn silence_the_log() {
    log::set_logger(&Silence).unwrap();
    log::set_max_level(log::LevelFilter::Error);
}
