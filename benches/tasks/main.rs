//! What the basic operations cost, how that grows with the size of the job, and where memory goes.
//!
//! Arguments choose sections: `operations`, `bystanders`, `growth` and `memory`. The default is all.

mod bystanders;
mod growth;
mod measure;
mod memory;
mod operations;

use std::env;

fn main() {
    if memory::run_as_child() {
        return;
    }
    let chosen = Vec::from_iter(env::args().skip(1).filter(|word| !word.starts_with('-')));
    let sections: [(&str, fn()); 4] = [
        ("operations", operations::operations),
        ("bystanders", bystanders::bystanders),
        ("growth", growth::growth),
        ("memory", memory::memory),
    ];
    for (name, section) in sections {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            section();
            println!();
        }
    }
}
