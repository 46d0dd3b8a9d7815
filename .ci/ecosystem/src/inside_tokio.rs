use std::error::Error;
use turnwise::{Builder, block_on};

pub async fn fetch(url: String) -> Result<String, Box<dyn Error>> {
    let dispatcher = Builder::new().build()?;
    let task = dispatcher.spawn(move || {
        let response = block_on(reqwest::get(url))??.error_for_status()?;
        Ok(block_on(response.text())??)
    })?;
    dispatcher.finish().await;
    task.join()?
}
