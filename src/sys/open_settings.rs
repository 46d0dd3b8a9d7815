//! How a file is to be opened. Each system's `file` adds its own settings, and the methods that depend on them.

use std::fs::{File, OpenOptions};

use super::file::SystemSettings;

/// The settings of std's `OpenOptions`, which gives no way to read them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OpenSettings {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub truncate: bool,
    pub create: bool,
    pub create_new: bool,
    pub system: SystemSettings,
}

impl OpenSettings {
    pub fn writes(&self) -> bool {
        self.write || self.append
    }

    pub fn to_std(self) -> OpenOptions {
        let mut options = File::options();
        options.read(self.read).write(self.write).append(self.append).truncate(self.truncate);
        options.create(self.create).create_new(self.create_new);
        self.system.add_to(&mut options);
        options
    }
}
