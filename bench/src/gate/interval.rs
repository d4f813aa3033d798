//! 95% confidence intervals for the ratio of two noisy figures.
//!
//! The work is done on logarithms, since noise in timings multiplies: twice as slow and half as slow then weigh the same.

/// Student's t at 97.5%, for 1 to 30 degrees of freedom. More are taken as 30, which widens an interval by 4% at most.
const STUDENT: [f64; 30] = [
    12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160, 2.145, 2.131, 2.120,
    2.110, 2.101, 2.093, 2.086, 2.080, 2.074, 2.069, 2.064, 2.060, 2.056, 2.052, 2.048, 2.045, 2.042,
];

/// With fewer runs, a small spread is too often luck.
pub const FEWEST_ROUNDS: usize = 3;

/// Bounds on the new figure divided by the base figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// For runs made in pairs. What the machine did to both runs of a pair cancels.
    pub fn paired(base: &[f64], new: &[f64]) -> Option<Interval> {
        let ratios: Vec<_> = base.iter().zip(new).map(|(base, new)| new / base).collect();
        let ratios = Logs::of(&ratios).filter(|_| base.len() == new.len())?;
        Some(Interval::around(ratios.mean, ratios.variance_of_mean, ratios.freedom))
    }

    /// For runs that have nothing to do with each other, by Welch's method.
    pub fn unpaired(base: &[f64], new: &[f64]) -> Option<Interval> {
        let (base, new) = (Logs::of(base)?, Logs::of(new)?);
        let variance = base.variance_of_mean + new.variance_of_mean;
        let weight = |logs: &Logs| logs.variance_of_mean.powi(2) / logs.freedom;
        Some(Interval::around(new.mean - base.mean, variance, variance.powi(2) / (weight(&base) + weight(&new))))
    }

    fn around(mean: f64, variance: f64, freedom: f64) -> Interval {
        // Rounded down, which errs on the wide side, but not for an error in the last bit.
        let freedom = ((freedom + 1e-9) as usize).clamp(1, STUDENT.len());
        let reach = STUDENT[freedom - 1] * variance.sqrt();
        Interval { low: (mean - reach).exp(), high: (mean + reach).exp() }
    }
}

pub fn geometric_mean(figures: &[f64]) -> f64 {
    (figures.iter().map(|figure| figure.ln()).sum::<f64>() / figures.len() as f64).exp()
}

struct Logs {
    mean: f64,
    variance_of_mean: f64,
    freedom: f64,
}

impl Logs {
    fn of(figures: &[f64]) -> Option<Logs> {
        let (count, mean) = (figures.len() as f64, geometric_mean(figures).ln());
        let squares: f64 = figures.iter().map(|figure| (figure.ln() - mean).powi(2)).sum();
        let logs = Logs { mean, variance_of_mean: squares / (count - 1.0) / count, freedom: count - 1.0 };
        (figures.len() >= FEWEST_ROUNDS && mean.is_finite()).then_some(logs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_logs(interval: Option<Interval>, low: f64, high: f64) {
        let interval = interval.unwrap();
        assert!((interval.low.ln() - low).abs() < 1e-3 && (interval.high.ln() - high).abs() < 1e-3, "{interval:?}");
    }

    #[test]
    fn a_paired_interval_is_students() {
        // Mean 2 and standard error 1/√3, with 2 degrees of freedom.
        assert_logs(Interval::paired(&[1.0; 3], &[1.0, 2.0, 3.0].map(f64::exp)), -0.4843, 4.4843);
    }

    #[test]
    fn an_unpaired_interval_is_welchs() {
        // Difference 3 and standard error √(2/3), with 4 degrees of freedom.
        let (base, new) = ([1.0, 2.0, 3.0].map(f64::exp), [4.0, 5.0, 6.0].map(f64::exp));
        assert_logs(Interval::unpaired(&base, &new), 0.7334, 5.2666);
        assert_logs(Interval::unpaired(&[1.0; 3], &[1.0; 4]), 0.0, 0.0);
    }

    #[test]
    fn pairing_cancels_what_both_runs_suffered() {
        let base = [100.0, 200.0, 50.0, 400.0];
        let new = base.map(|figure| figure * 1.1);
        assert_logs(Interval::paired(&base, &new), 1.1f64.ln(), 1.1f64.ln());
        assert!(Interval::unpaired(&base, &new).unwrap().low < 0.5);
    }

    #[test]
    fn too_few_runs_and_figures_without_a_logarithm_give_no_interval() {
        for new in [&[][..], &[1.0, 1.0], &[1.0, 0.0, 1.0], &[1.0, -1.0, 1.0]] {
            assert_eq!(Interval::paired(&[1.0; 3], new), None);
            assert_eq!(Interval::unpaired(&[1.0; 3], new), None);
        }
    }

    #[test]
    fn nineteen_intervals_in_twenty_hold_the_true_ratio() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut runs = |around: f64| [(); 6].map(|()| around * (0..4).map(|_| 0.9 + rng.f64() / 5.0).product::<f64>());
        for method in [Interval::paired, Interval::unpaired] {
            let intervals = (0..2000).map(|_| method(&runs(100.0), &runs(120.0)).unwrap());
            let held = intervals.filter(|interval| (interval.low..interval.high).contains(&1.2)).count();
            assert!((1860..1950).contains(&held), "{held}");
        }
    }
}
