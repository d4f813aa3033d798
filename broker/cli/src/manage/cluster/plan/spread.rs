//! Evens out weighted items over bins: replicas over nodes, leaderships over nodes, and replicas over shards.
//!
//! A weight has several measures, each in units of a bin's fair share. Every move lowers the sum of the squares of all
//! bins' loads, so the search ends, and no item can go back and forth.

/// Nothing moves unless that narrows a gap of over this part of a fair share.
const START_GAP: f64 = 0.1;
/// Once something moves, gaps are narrowed further, so that the noise of the next sample does not start it again.
const STOP_GAP: f64 = 0.05;

/// Under these a bin's share counts for less and less: an almost idle cluster is balanced by numbers alone.
const SLIGHT: Weight = [1.0, (64 << 10) as f64, (64 << 20) as f64];

/// A count, bytes a second, and bytes.
pub type Weight = [f64; 3];

pub struct Spread {
    /// Each item's bin, if it has one yet.
    bins: Vec<Option<usize>>,
    weights: Vec<Weight>,
    loads: Vec<Weight>,
    fair: Weight,
    /// The bins that may gain items.
    open: Vec<usize>,
    heaviest_first: Vec<usize>,
}

impl Spread {
    pub fn new(items: Vec<(Option<usize>, Weight)>, bin_count: usize, open: Vec<usize>) -> Spread {
        let (bins, mut weights): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let mut loads = vec![Weight::default(); bin_count];
        let mut fair = Weight::default();
        for measure in 0..SLIGHT.len() {
            let share = weights.iter().map(|weight| weight[measure]).sum::<f64>() / open.len().max(1) as f64;
            let unit = share.max(SLIGHT[measure]);
            fair[measure] = share / unit;
            for (weight, bin) in weights.iter_mut().zip(&bins) {
                weight[measure] /= unit;
                if let Some(bin) = *bin {
                    loads[bin][measure] += weight[measure];
                }
            }
        }
        let mut heaviest_first = Vec::from_iter(0..bins.len());
        heaviest_first.sort_by(|a, b| sum(weights[*b]).total_cmp(&sum(weights[*a])));
        Spread { bins, weights, loads, fair, open, heaviest_first }
    }

    pub fn bin(&self, item: usize) -> Option<usize> {
        self.bins[item]
    }

    pub fn heaviest_first(&self) -> Vec<usize> {
        self.heaviest_first.clone()
    }

    /// Of the open bins that are allowed, the one with least of what the item brings.
    pub fn lightest(&self, item: usize, allows: impl Fn(usize) -> bool) -> Option<usize> {
        let fullness = |bin: &usize| self.felt(item, self.loads[*bin]);
        self.open.iter().copied().filter(|bin| allows(*bin)).min_by(|a, b| fullness(a).total_cmp(&fullness(b)))
    }

    pub fn put(&mut self, item: usize, to: usize) {
        let from = self.bins[item].replace(to);
        for (measure, weight) in self.weights[item].into_iter().enumerate() {
            self.loads[to][measure] += weight;
            if let Some(from) = from {
                self.loads[from][measure] -= weight;
            }
        }
    }

    /// Gives a bin to each item that has none. `allows` takes an item and a bin.
    pub fn fill(&mut self, allows: impl Fn(usize, usize) -> bool) {
        for item in self.heaviest_first() {
            if self.bins[item].is_none()
                && let Some(to) = self.lightest(item, |to| allows(item, to))
            {
                self.put(item, to);
            }
        }
    }

    pub fn even_out(&mut self, allows: impl Fn(&Spread, usize, usize) -> bool) {
        if (0..self.bins.len()).all(|item| self.better_bin(item, START_GAP, &allows).is_none()) {
            return;
        }
        // Straight from the full to the empty first, or a bin in between would give away what it must then take back.
        let is_direct = |spread: &Spread, item: usize, to: usize| {
            let excess = |bin: usize| spread.felt(item, spread.loads[bin]) - spread.felt(item, spread.fair);
            spread.bins[item].is_some_and(|from| excess(from) > 0.0) && excess(to) < 0.0 && allows(spread, item, to)
        };
        while self.sweep(&is_direct) {}
        while self.sweep(&allows) {}
    }

    /// Whether anything moved.
    fn sweep(&mut self, allows: &impl Fn(&Spread, usize, usize) -> bool) -> bool {
        let mut has_moved = false;
        for item in self.heaviest_first() {
            if let Some(to) = self.better_bin(item, STOP_GAP, allows) {
                self.put(item, to);
                has_moved = true;
            }
        }
        has_moved
    }

    fn better_bin(&self, item: usize, gap: f64, allows: &impl Fn(&Spread, usize, usize) -> bool) -> Option<usize> {
        let without_it = self.felt(item, self.loads[self.bins[item]?]) - self.felt(item, self.weights[item]);
        self.lightest(item, |to| without_it - self.felt(item, self.loads[to]) > gap && allows(self, item, to))
    }

    /// A load's measures, averaged in the proportions of the item's own.
    fn felt(&self, item: usize, load: Weight) -> f64 {
        let weight = self.weights[item];
        sum(std::array::from_fn(|measure| weight[measure] * load[measure])) / sum(weight)
    }
}

fn sum([count, rate, size]: Weight) -> f64 {
    count + rate + size
}
