//! A slow HTTP server on loopback, for the demo and the `idle` benchmark.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use turnwise::net::{TcpListener, TcpStream};
use turnwise::time::Interval;

/// Every file is sent as `pieces` pieces, one each `period`.
#[derive(Clone, Copy)]
pub struct Throttle {
    pub piece: usize,
    pub pieces: usize,
    pub period: Duration,
}

impl Throttle {
    /// The file that is served at `/<number>`.
    pub fn content(self, number: u64) -> Vec<u8> {
        let mut bytes = vec![0; self.piece * self.pieces];
        fastrand::Rng::with_seed(number).fill(&mut bytes);
        bytes
    }

    /// Serves from a thread of its own, until the process ends.
    pub fn serve(self) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let accept = move || -> io::Result<()> {
            loop {
                let (stream, _) = listener.accept()?;
                turnwise::spawn(move || self.respond(&stream));
            }
        };
        thread::Builder::new().spawn(|| turnwise::run(accept))?;
        Ok(address)
    }

    fn respond(self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let number = head.first().and_then(|line| line.split([' ', '/']).nth(2)?.parse().ok());
        let content = self.content(number.ok_or(io::ErrorKind::InvalidData)?);
        let length = content.len();
        let head =
            format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
        stream.write_all(head.as_bytes())?;
        let mut pace = Interval::new(self.period);
        for piece in content.chunks(self.piece) {
            pace.tick()?;
            stream.write_all(piece)?;
        }
        Ok(())
    }
}

/// The processor time that the calling thread has used.
#[cfg(unix)]
pub fn thread_cpu() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The processor time that the calling thread has used. Windows counts it in ticks of about 16 ms.
#[cfg(windows)]
pub fn thread_cpu() -> Duration {
    use windows_sys::Win32::System::Threading::{GetCurrentThread, GetThreadTimes};

    let [mut start, mut end, mut kernel, mut user] = Default::default();
    // SAFETY: the call writes only the four times.
    unsafe { GetThreadTimes(GetCurrentThread(), &mut start, &mut end, &mut kernel, &mut user) };
    let tenths_of_micros =
        [kernel, user].map(|it| u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime));
    Duration::from_nanos(100 * tenths_of_micros.iter().sum::<u64>())
}
