//! A dispatcher in winit's event loop, with a real window. It needs an X server, and a process of its own to count wake-ups in.

use std::io::{self, Read, Write};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::Wake;
use std::time::Duration;
use std::{fs, net, thread};

use turnwise::net::TcpListener;
use turnwise::{Builder, Dispatcher, JoinHandle, Next, channel, sleep, timeout};
use winit::application::ApplicationHandler;
use winit::event::{StartCause, WindowEvent};
use winit::event_loop::{ActiveEventLoop, EventLoop, EventLoopProxy};
use winit::platform::x11::EventLoopBuilderExtX11;
use winit::window::{Window, WindowId};

static LOOP_WAKE_UPS: AtomicU64 = AtomicU64::new(0);

struct AskForStep(EventLoopProxy<()>);

impl Wake for AskForStep {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send_event(());
    }
}

struct App {
    dispatcher: Dispatcher,
    listener: Option<TcpListener>,
    redraws: (channel::Sender<()>, channel::Receiver<()>),
    task: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

/// Plain blocking code that uses the window, which cannot leave its thread.
fn converse(
    window: Rc<Window>,
    redraws: channel::Receiver<()>,
    listener: TcpListener,
) -> io::Result<Vec<u8>> {
    let ((mut stream, _), mut heard) = (listener.accept()?, Vec::new());
    let mut byte = [0];
    while timeout(Duration::from_secs(3600), || stream.read(&mut byte))? > 0 {
        heard.push(byte[0]);
        window.set_title(&String::from_utf8_lossy(&heard));
        redraws.try_iter().for_each(drop);
        window.request_redraw();
        redraws.recv()?;
        sleep(Duration::from_millis(5))?;
        stream.write_all(&turnwise::unblock(move || byte.map(|it| it.to_ascii_uppercase()))?)?;
    }
    Ok(heard)
}

impl ApplicationHandler for App {
    fn new_events(&mut self, _: &ActiveEventLoop, _: StartCause) {
        LOOP_WAKE_UPS.fetch_add(1, SeqCst);
    }

    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let window = Rc::new(event_loop.create_window(Window::default_attributes()).unwrap());
        let (redraws, listener) = (self.redraws.1.clone(), self.listener.take().unwrap());
        self.task = Some(self.dispatcher.spawn(|| converse(window, redraws, listener)).unwrap());
    }

    fn user_event(&mut self, event_loop: &ActiveEventLoop, (): ()) {
        if self.dispatcher.step() == Next::Done {
            event_loop.exit();
        }
    }

    fn window_event(&mut self, _: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        if event == WindowEvent::RedrawRequested {
            self.redraws.0.try_send(()).unwrap();
        }
    }
}

/// How often the event loop has woken, and how often any other thread than the caller has gone to sleep.
fn wake_ups() -> (u64, u64) {
    let own = fs::read_link("/proc/thread-self").unwrap();
    let threads = fs::read_dir("/proc/self/task").unwrap().map(Result::unwrap);
    let sleeps = threads.filter(|it| !own.ends_with(it.file_name())).map(|thread| {
        let status = fs::read_to_string(thread.path().join("status")).unwrap_or_default();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.map_or(0, |count| count.trim().parse().unwrap())
    });
    (LOOP_WAKE_UPS.load(SeqCst), sleeps.sum())
}

/// Talks to the task, and between two words leaves it idle. Gives the wake-ups while it talked, and in the first quiet second.
fn peer(address: net::SocketAddr) -> io::Result<[(u64, u64); 2]> {
    let mut stream = net::TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let mut say = |word: &[u8; 3]| {
        let mut answer = [0; 3];
        stream.write_all(word).and_then(|()| stream.read_exact(&mut answer))?;
        assert_eq!(answer[..], word.to_ascii_uppercase());
        io::Result::Ok(())
    };
    say(b"one")?;
    let talking = wake_ups();
    let in_a_second = |_| {
        let before = wake_ups();
        thread::sleep(Duration::from_secs(1));
        let after = wake_ups();
        (after.0 - before.0, after.1.abs_diff(before.1))
    };
    // The window's last events and the watchdog's last look come first.
    thread::sleep(Duration::from_secs(1));
    let idle = (0..3).map(in_a_second).min().unwrap();
    say(b"two").map(|()| [talking, idle])
}

#[test]
fn tasks_run_in_the_toolkits_loop_and_an_idle_one_wakes_no_thread()
-> Result<(), Box<dyn std::error::Error>> {
    let event_loop = EventLoop::with_user_event().with_x11().with_any_thread(true).build()?;
    let (mut dispatcher, listener) = (Builder::new().build()?, TcpListener::bind("127.0.0.1:0")?);
    dispatcher.set_waker(Arc::new(AskForStep(event_loop.create_proxy())).into())?;
    let (address, (report, reports)) = (listener.local_addr()?, mpsc::channel());
    thread::spawn(move || report.send(peer(address)));

    let mut app =
        App { dispatcher, listener: Some(listener), redraws: channel::unbounded(), task: None };
    event_loop.run_app(&mut app)?;
    let [talking, idle] = reports.recv()??;
    println!(
        "wake-ups of the loop and of all threads: {talking:?} for one word, {idle:?} in an idle second"
    );
    assert!(talking.0 >= 9 && talking.1 >= 9 && idle == (0, 0));
    assert_eq!(app.task.unwrap().join()??, b"onetwo");
    Ok(())
}
