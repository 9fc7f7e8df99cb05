//! The kernel `links`, which measures disjoint pairs of ranks, each by itself: the round trip, and
//! the bandwidth of each direction.
//!
//! A rank reports the values of what it sent, so thousands of ranks need no matrix.

use std::time::Duration;

use mpitrial::sdk::*;

const ORDER: Param = Param::text(
    c"order",
    c"all ranks, separated by commas, of which each two in a row are a pair; if empty, 0 and 1, 2 and 3, and so on",
    c"",
);

const AT_ONCE: Param = Param::integer(
    c"at_once",
    c"how many pairs are measured at a time, while the others sleep; 0 is all",
    0,
    [0, i32::MAX as i64],
);

const SPAN: Param = Param::duration(
    c"span",
    c"about how long each direction is measured",
    30e-3,
    [1e-4, 60.0],
);

const BANDWIDTH: Metric = Metric::reported(
    c"bandwidth",
    c"B/s",
    Better::Higher,
    Combine::Mean,
    c"a window's bytes over the time until it is acknowledged, in the median window; the mean over senders",
);

const LATENCY: Metric = Metric::reported(
    c"latency",
    c"s",
    Better::Lower,
    Combine::Mean,
    c"half the shortest round trip of 8 bytes; the mean over pairs",
);

const MAX_WINDOW: u8 = 64;
/// A window stops growing once no more than this many of it fit in the span.
const WINDOWS_IN_SPAN: f64 = 16.0;
/// Until a direction has this many windows, it is measured for up to four times its span.
const MIN_WINDOWS: usize = 3;
const MIN_TRIPS: usize = 3;
const MAX_TRIPS: usize = 200;
/// More ranks than this report no matrix, since a matrix grows with the square of the ranks.
const MAX_RANKS_IN_MATRIX: u32 = 256;

pub struct Links {
    peer: u32,
    link: Link,
    leads: bool,
    /// In a leader, the link to the leader of the pair whose turn comes before this pair's.
    before: Option<Link>,
    /// In a leader, the link to the leader of the pair whose turn comes next.
    after: Option<Link>,
    /// About how many seconds each direction is measured for.
    span: f64,
    buffers: Buffers,
}

/// The ranks in the order of `params.order`, in which each two in a row are a pair.
fn order(context: &Context) -> Result<Vec<u32>> {
    let text = context.text(&ORDER);
    let all = Vec::from_iter(0..context.ranks());
    if text.is_empty() {
        return Ok(all);
    }
    let order = Vec::from_iter(
        text.split(',')
            .map(|rank| rank.trim().parse().unwrap_or(u32::MAX)),
    );
    let mut sorted = order.clone();
    sorted.sort_unstable();
    if sorted != all {
        return Err(Error::skip(format!(
            "params.order must name each of the {} ranks once",
            all.len()
        )));
    }
    Ok(order)
}

/// Waits for an empty message. It probes seldom, since the rank may share its CPUs with a pair that
/// is being measured.
fn sleep_until_told(link: Link) {
    while !link.probe() {
        std::thread::sleep(Duration::from_millis(1));
    }
    link.receive(&mut []);
}

impl Kernel for Links {
    const ABOUT: About = About::new(
        c"links",
        c"disjoint pairs of ranks: the latency of each, and its bandwidth in each direction",
        &[BANDWIDTH, LATENCY],
    )
    .timing(Timing::SelfTimed)
    .sizes(c"256KiB")
    .params(&[ORDER, AT_ONCE, SPAN])
    .buffers(BufferSource::Anywhere)
    .min_ranks(2)
    .default_ranks(2);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        if context.size() == 0 {
            return Err(Error::skip("empty messages have no bandwidth"));
        }
        let order = order(context)?;
        let comm = context.comm();
        let pairs = Vec::from_iter(order.chunks_exact(2));
        let Some(place) = pairs.iter().position(|pair| pair.contains(&context.rank())) else {
            return Ok(Instance::idle());
        };
        let leads = pairs[place][0] == context.rank();
        let peer = pairs[place][usize::from(leads)];
        let at_once = match context.integer::<usize>(&AT_ONCE) {
            0 => pairs.len(),
            count => count,
        };
        let mut before = None;
        let mut after = None;
        if leads && place >= at_once {
            before = Some(comm.link(pairs[place - at_once][0]));
        }
        if leads && let Some(next_pair) = pairs.get(place + at_once) {
            after = Some(comm.link(next_pair[0]));
        }
        context.set_leads(leads);
        Ok(Instance::timed(Links {
            peer,
            link: comm.link(peer),
            leads,
            before,
            after,
            span: context.real(&SPAN),
            buffers: Buffers::between(context, Cache::Warm, peer, peer)?,
        }))
    }

    /// Pairs take turns. Each leader tells the next when its pair may begin. Once the last pair has
    /// ended, a message goes back along the same chain and releases all ranks.
    fn run(&mut self, context: &Context, _: u64) -> Result {
        if self.leads {
            if let Some(before) = self.before {
                sleep_until_told(before);
            }
            self.link.send(&[]);
            self.send_windows(context);
            self.receive_windows();
            self.ping(context);
            if let Some(after) = self.after {
                after.send(&[]);
                sleep_until_told(after);
            }
            if let Some(before) = self.before {
                before.send(&[]);
            }
            self.link.send(&[]);
        } else {
            sleep_until_told(self.link);
            self.receive_windows();
            self.send_windows(context);
            self.echo();
            sleep_until_told(self.link);
        }
        Ok(())
    }

    fn verify(&mut self, _: &Context) -> Result {
        self.buffers.check_and_renew()?;
        Window::new(1).exchange(self.link, self.link, &mut self.buffers);
        self.buffers.check()
    }
}

impl Links {
    /// Sends a count to the peer, in a message of 8 bytes. The count 0 ends a series.
    fn send_count(&self, count: u8) {
        self.link.send(&[count; 8]);
    }

    fn receive_count(&self) -> u8 {
        let mut word = [0; 8];
        self.link.receive(&mut word);
        word[0]
    }

    fn report(&self, context: &Context, metric: &Metric, value: f64) {
        if context.ranks() <= MAX_RANKS_IN_MATRIX {
            context.report_pair(metric, self.peer, value);
        } else {
            context.report(metric, value);
        }
    }

    /// Measures and reports the bandwidth to the peer. The window grows until it takes a good part
    /// of the span, so that fast and slow links take about equally long.
    fn send_windows(&mut self, context: &Context) {
        let size = context.size() as f64;
        let span = self.span;
        // Sends one window, and returns its bytes per second until the peer has acknowledged it.
        let mut window_speed = |messages: u8| {
            let mut window = Window::new(messages.into());
            self.send_count(messages);
            let start = context.now();
            window.send(self.link, &mut self.buffers.outgoing);
            self.link.receive(&mut []);
            f64::from(messages) * size / (context.now() - start)
        };
        // The first window may have to make the connection.
        window_speed(1);
        let mut messages = 1;
        while messages < MAX_WINDOW
            && f64::from(messages) * size / window_speed(messages) < span / WINDOWS_IN_SPAN
        {
            messages *= 2;
        }

        let start = context.now();
        let mut speeds = Vec::new();
        // A slow link gets more time, so that the median is of several windows.
        while context.now() - start
            < if speeds.len() < MIN_WINDOWS {
                4.0 * span
            } else {
                span
            }
        {
            speeds.push(window_speed(messages));
        }
        if speeds.is_empty() {
            speeds.push(window_speed(messages));
        }
        self.send_count(0);
        speeds.sort_by(f64::total_cmp);
        self.report(context, &BANDWIDTH, speeds[speeds.len() / 2]);
    }

    /// The peer's side of `send_windows`.
    fn receive_windows(&mut self) {
        while let messages @ 1.. = self.receive_count() {
            Window::new(messages.into()).receive(self.link, &mut self.buffers.incoming);
            self.link.send(&[]);
        }
    }

    /// Measures and reports the latency to the peer.
    fn ping(&self, context: &Context) {
        let first = context.now();
        let mut shortest = f64::INFINITY;
        for trip in 0..MAX_TRIPS {
            let start = context.now();
            if trip >= MIN_TRIPS && start - first > self.span {
                break;
            }
            self.send_count(1);
            self.receive_count();
            shortest = shortest.min(context.now() - start);
        }
        self.send_count(0);
        self.report(context, &LATENCY, shortest / 2.0);
    }

    /// The peer's side of `ping`.
    fn echo(&self) {
        while self.receive_count() != 0 {
            self.send_count(1);
        }
    }
}
