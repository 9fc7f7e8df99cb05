//! Decides which turn starts next, and on which hosts. It starts nothing itself.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::chain::Chain;
use super::hosts::FreeHosts;
use crate::engine::drive::Turn;

/// The chains of some turns, and the hosts that they share.
pub struct Queue {
    /// The chains that have no hosts yet, the one that is to start first in front.
    waiting: Vec<Chain>,
    /// The chains that have hosts, by their tickets.
    placed: BTreeMap<usize, Placed>,
    next_ticket: usize,
    /// The tickets of the placed chains that have no launch running.
    between_launches: Vec<usize>,
    free: FreeHosts,
    /// How many chains that use the network may run at once. With 1, such a chain runs alone.
    max_on_network: usize,
    /// How many of the placed chains use the network.
    on_network: usize,
}

/// A chain with its hosts.
struct Placed {
    /// The turns that have not begun.
    chain: Chain,
    hosts: Vec<usize>,
    running: Option<Turn>,
    /// The most other launches that have run at once with the running one.
    neighbours: u32,
}

/// A launch that is to begin.
pub struct Next {
    pub ticket: usize,
    pub turn: Turn,
    pub hosts: Vec<usize>,
}

/// A launch that has ended.
pub struct Ended {
    pub turn: Turn,
    pub hosts: Vec<usize>,
    pub neighbours: u32,
}

impl Queue {
    pub fn new(mut chains: Vec<Chain>, free: FreeHosts, max_on_network: usize) -> Queue {
        // Large chains go first, since small ones fill the gaps that they leave, but not the other way round.
        chains.sort_by(|one, other| other.host_seconds().total_cmp(&one.host_seconds()));
        chains.sort_by_key(|chain| Reverse(free.is_too_wide_to_share(chain.hosts.width())));
        Queue {
            waiting: chains,
            placed: BTreeMap::new(),
            next_ticket: 0,
            between_launches: Vec::new(),
            free,
            max_on_network,
            on_network: 0,
        }
    }

    /// The number of launches that have begun and not ended.
    pub fn running(&self) -> usize {
        self.placed.len() - self.between_launches.len()
    }

    /// The next launch that has hosts. Turns that are no longer `wanted` are dropped. The launch counts
    /// as running once it is given to [`Queue::begin`].
    pub fn next(&mut self, wanted: impl Fn(Turn) -> bool) -> Option<Next> {
        loop {
            let ticket = match self.between_launches.last() {
                Some(ticket) => *ticket,
                None => self.place_a_chain()?,
            };
            let placed = self.placed.get_mut(&ticket).expect("a ticket has a chain");
            match placed.chain.turns.pop_front() {
                Some((turn, _)) if wanted(turn) => {
                    let hosts = placed.hosts.clone();
                    return Some(Next {
                        ticket,
                        turn,
                        hosts,
                    });
                }
                Some(_) => {}
                None => self.release(ticket),
            }
        }
    }

    /// Notes that a launch has begun.
    pub fn begin(&mut self, next: Next) {
        self.between_launches
            .retain(|ticket| *ticket != next.ticket);
        self.free.visit(next.turn.cell, &next.hosts);
        let neighbours = self.running() as u32 - 1;
        for (ticket, placed) in &mut self.placed {
            if *ticket == next.ticket {
                placed.running = Some(next.turn);
                placed.neighbours = 0;
            }
            placed.neighbours = placed.neighbours.max(neighbours);
        }
    }

    /// Notes that the launch with this ticket has ended. Its chain keeps the hosts.
    pub fn end(&mut self, ticket: usize) -> Ended {
        let placed = self.placed.get_mut(&ticket).expect("a ticket has a chain");
        self.between_launches.push(ticket);
        Ended {
            turn: placed.running.take().expect("only a running launch ends"),
            hosts: placed.hosts.clone(),
            neighbours: placed.neighbours,
        }
    }

    fn release(&mut self, ticket: usize) {
        let placed = self.placed.remove(&ticket).expect("a ticket has a chain");
        self.between_launches.retain(|other| *other != ticket);
        self.free.give_back(&placed.hosts);
        self.on_network -= usize::from(placed.chain.uses_network());
    }

    /// Gives hosts to one more chain, and returns its ticket.
    fn place_a_chain(&mut self) -> Option<usize> {
        if self.free.count() == 0 {
            return None;
        }
        let (chain, hosts) = self
            .first_that_fits()
            .or_else(|| self.half_of_a_long_one())
            .or_else(|| self.last_resort())?;
        self.free.take(&hosts);
        self.on_network += usize::from(chain.uses_network());
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        let placed = Placed {
            chain,
            hosts,
            running: None,
            neighbours: 0,
        };
        self.placed.insert(ticket, placed);
        self.between_launches.push(ticket);
        Some(ticket)
    }

    /// The hosts on which a chain can start now.
    fn hosts_for(&self, chain: &Chain) -> Option<Vec<usize>> {
        let has_room = match (self.max_on_network, chain.uses_network()) {
            (1, true) => self.placed.is_empty(),
            (1, false) => self.on_network == 0,
            (max, true) => self.on_network < max,
            (_, false) => true,
        };
        if has_room {
            self.free.choose(chain)
        } else {
            None
        }
    }

    fn first_that_fits(&mut self) -> Option<(Chain, Vec<usize>)> {
        let mut waiting = self.waiting.iter().enumerate();
        let (index, hosts) =
            waiting.find_map(|(index, chain)| Some((index, self.hosts_for(chain)?)))?;
        Some((self.waiting.remove(index), hosts))
    }

    /// Cuts the later half from the longest running chain for which hosts are free.
    fn half_of_a_long_one(&mut self) -> Option<(Chain, Vec<usize>)> {
        let mut halves = Vec::new();
        for (ticket, placed) in &self.placed {
            if placed.chain.hosts.width() <= self.free.count() {
                halves.extend(placed.chain.later_half().map(|half| (*ticket, half)));
            }
        }
        halves.sort_by(|(_, one), (_, other)| other.seconds().total_cmp(&one.seconds()));
        for (ticket, half) in halves {
            if let Some(hosts) = self.hosts_for(&half) {
                let turns = &mut self.placed.get_mut(&ticket)?.chain.turns;
                turns.truncate(turns.len() - half.turns.len());
                return Some((half, hosts));
            }
        }
        None
    }

    /// Places the first waiting chain if nothing runs, so that there are no other hosts to wait for.
    fn last_resort(&mut self) -> Option<(Chain, Vec<usize>)> {
        if !self.placed.is_empty() || self.waiting.is_empty() {
            return None;
        }
        let chain = self.waiting.remove(0);
        let hosts = self.free.choose_as_last_resort(&chain);
        Some((chain, hosts))
    }
}
