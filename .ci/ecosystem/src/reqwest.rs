use std::error::Error;
use turnwise::{Builder, block_on};

pub fn fetch(url: &str) -> Result<String, Box<dyn Error>> {
    let runtime = tokio::runtime::Runtime::new()?;
    Builder::new().tokio(runtime.handle().clone()).run(|| {
        let response = block_on(reqwest::get(url))??.error_for_status()?;
        Ok(block_on(response.text())??)
    })?
}
