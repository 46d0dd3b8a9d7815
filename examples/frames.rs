//! A game's loop that steps a `Dispatcher` 60 times a second.
//!
//! Each train is a plain blocking function. They sleep on the game's clock, and queue for the one bridge at a mutex. A download goes
//! on beside them, from a slow server in this process, also while the game is paused.
//!
//! `cargo run --example frames`. Space pauses, `f` runs fast, and `q` quits.

#[allow(dead_code)]
#[path = "download/throttled.rs"]
mod throttled;

use std::cell::Cell;
use std::io::{self, IsTerminal, Read, Write};
use std::ops::Range;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use console::Term;
use throttled::Throttle;
use turnwise::http::Client;
use turnwise::sync::Mutex;
use turnwise::time::Interval;
use turnwise::{Builder, sleep, task, time};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
const FAST: u32 = 8;
/// How long the tasks may run for each frame of game time.
const WORK: Duration = Duration::from_millis(1);

const TRAINS: usize = 5;
const TRACK: usize = 60;
const BRIDGE: Range<usize> = 25..35;

const FILE: Throttle = Throttle { piece: 16 << 10, pieces: 400, period: Duration::from_millis(50) };

#[derive(Default)]
struct World {
    places: [Cell<usize>; TRAINS],
    bridge: Mutex<()>,
    downloaded: Cell<usize>,
}

fn train(world: &World, number: usize) -> io::Result<()> {
    let travel = |stretch: Range<usize>| {
        let mut pace = Interval::new(FRAME * (3 + 2 * number as u32));
        stretch
            .into_iter()
            .try_for_each(|place| pace.tick().map(|_| world.places[number].set(place)))
    };
    loop {
        travel(0..BRIDGE.start)?;
        let crossing = world.bridge.lock()?;
        travel(BRIDGE.start..BRIDGE.end + 1)?;
        drop(crossing);
        travel(BRIDGE.end + 1..TRACK)?;
        sleep(Duration::from_secs(1))?;
    }
}

fn download(world: &World, url: &str) -> io::Result<()> {
    let (mut body, mut buffer) =
        (Client::builder().no_proxy().build().get(url)?.into_body(), vec![0; 64 << 10]);
    loop {
        match body.read(&mut buffer)? {
            0 => return Ok(()),
            count => world.downloaded.update(|bytes| bytes + count),
        }
    }
}

fn picture(world: &World, status: &str) -> String {
    let track = |place: &Cell<usize>| {
        let tile = |at| {
            if at == place.get() {
                '>'
            } else if BRIDGE.contains(&at) {
                '='
            } else {
                '.'
            }
        };
        String::from_iter((0..TRACK).map(tile)) + "\n"
    };
    let (done, whole) = (world.downloaded.get() >> 10, (FILE.piece * FILE.pieces) >> 10);
    let tracks = String::from_iter(world.places.iter().map(track));
    format!("{tracks}{status}, {done} of {whole} KiB\x1b[K\nspace: pause   f: fast   q: quit\n")
}

/// Reading a key blocks, so it has a thread of its own. That ends at `q`, which leaves the terminal as it was.
fn keys() -> mpsc::Receiver<char> {
    let (sender, keys) = mpsc::channel();
    let next = || Term::stdout().read_char().ok().filter(|&key| key != 'q');
    thread::spawn(move || std::iter::from_fn(next).try_for_each(|key| sender.send(key)));
    keys
}

fn main() -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return Err(io::Error::other("this game needs a terminal"));
    }
    let (url, keys) = (format!("http://{}/1", FILE.serve()?), keys());
    let (mut dispatcher, world) =
        (Builder::new().virtual_time().build()?, Rc::new(World::default()));
    for number in 0..TRAINS {
        let world = world.clone();
        dispatcher.spawn(move || train(&world, number))?;
    }
    let theirs = world.clone();
    let mut fetching =
        Some(task::Builder::new().background(true).spawn(move || download(&theirs, &url))?);

    let (start, mut next_frame, mut speed) = (time::now(), Instant::now(), 1);
    for frame in 1_u64.. {
        match keys.try_recv() {
            Ok(' ') => speed = if speed == 0 { 1 } else { 0 },
            Ok('f') => speed = if speed == FAST { 1 } else { FAST },
            Err(mpsc::TryRecvError::Disconnected) => break,
            _ => {}
        }
        // Running fast is more frames of game time, not longer ones. So the trains do the same at any speed.
        for _ in 0..speed.max(1) {
            dispatcher.advance(if speed == 0 { Duration::ZERO } else { FRAME });
            dispatcher.step_for(WORK);
        }
        if let Some(ended) = fetching.take_if(|task| task.is_finished()) {
            ended.join()??;
        }

        let status = format!(
            "frame {frame}, speed {speed}, {} ms played",
            (time::now() - start).as_millis()
        );
        let up = if frame == 1 { String::new() } else { format!("\x1b[{}A", TRAINS + 2) };
        io::stdout().write_all((up + &picture(&world, &status)).as_bytes())?;
        next_frame = Instant::now().max(next_frame + FRAME);
        thread::sleep(next_frame - Instant::now());
    }
    // Dropping the dispatcher cancels the trains and the download.
    Ok(())
}
