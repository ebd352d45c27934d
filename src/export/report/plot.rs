//! Line charts of times. The lines are an SVG that stretches to any width, and the labels are text that keeps its size.

use maud::{Markup, html};

use super::axis::Axis;
use crate::base::text::escaped;
use crate::base::units::Seconds;

/// The number of line colours that `report.css` defines.
pub const COLOURS: usize = 8;
/// A tail this many times the p99 flattens the rest of a percentile curve.
pub const FLATTENING_TAIL: f64 = 5.0;
/// A deadline further than this factor from every point is named and not drawn, since it would flatten the lines.
const NEAR_DEADLINE: f64 = 3.0;

/// One line. Its y values are seconds, and it has a gap at each that is unknown.
pub struct Line {
    pub name: String,
    pub colour: usize,
    pub dashed: bool,
    pub points: Vec<(f64, f64)>,
}

#[derive(Default)]
pub struct Plot {
    pub title: String,
    pub x_label: String,
    pub x_is_linear: bool,
    /// The ticks in ascending order. The axis spans both them and the points.
    pub x_ticks: Vec<(f64, String)>,
    /// Whether each point is a measurement of its own, and gets a dot.
    pub dots: bool,
    pub deadline: Option<f64>,
    pub lines: Vec<Line>,
    /// The x values at which deadlines were missed.
    pub misses: Vec<f64>,
}

fn is_drawn(&(_, seconds): &(f64, f64)) -> bool {
    seconds > 0.0 && seconds.is_finite()
}

impl Plot {
    /// Draws the chart with `watermark` in a corner, so that a copy of the picture still says what it shows. With no
    /// point to draw, there is no chart.
    pub(super) fn render(&self, watermark: &str) -> Markup {
        let lines = Vec::from_iter(self.lines.iter().filter(|line| line.points.iter().any(is_drawn)));
        if lines.is_empty() {
            return html! {};
        }
        let points = || lines.iter().flat_map(|line| line.points.iter().copied().filter(is_drawn));
        let times = || points().map(|point| point.1);
        let drawn_deadline = self.deadline.filter(|&it| Axis::of_times(times()).is_within(it, NEAR_DEADLINE));
        let up = Axis::of_times(times().chain(drawn_deadline));
        let xs = points().map(|point| point.0).chain(self.x_ticks.iter().map(|tick| tick.0));
        let along = Axis::spanning(xs.chain(self.misses.iter().copied()), !self.x_is_linear);
        let (x, y) = (|value| along.percent(value), |seconds| ((100.0 - up.percent(seconds)) * 100.0).round() / 100.0);
        let path = |part: &[(f64, f64)]| part.iter().map(|&(a, b)| format!("{},{} ", x(a), y(b))).collect::<String>();
        let (y_ticks, x_labels) = (up.time_ticks(), along.labels(&self.x_ticks));
        html! {
            figure {
                figcaption { (self.title) small { (escaped(watermark)) } }
                div.plot {
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=(self.title) {
                        @for (tick, _) in &y_ticks { line.grid x1="0" x2="100" y1=(y(*tick)) y2=(y(*tick)) {} }
                        @for label in &x_labels { line.grid x1=(label.at) x2=(label.at) y1="0" y2="100" {} }
                        @for &at in &self.misses { line.miss x1=(x(at)) x2=(x(at)) y1="96" y2="100" {} }
                        @if let Some(it) = drawn_deadline { line.deadline x1="0" x2="100" y1=(y(it)) y2=(y(it)) {} }
                        @for line in &lines {
                            g class={ "c" (line.colour % COLOURS) } {
                                @for part in line.points.split(|point| !is_drawn(point)).filter(|it| !it.is_empty()) {
                                    polyline.dashed[line.dashed] points=(path(part)) { title { (escaped(&line.name)) } }
                                    @for &(a, b) in part.iter().filter(|_| self.dots || part.len() == 1) {
                                        path.dot d={ "M" (x(a)) "," (y(b)) "h0.001" } {
                                            title { (escaped(&line.name)) ": " (Seconds(b)) }
                                        }
                                    }
                                }
                            }
                        }
                    }
                    @for (tick, text) in &y_ticks { span.y style={ "top:" (y(*tick)) "%" } { (text) } }
                    @for label in &x_labels {
                        span.x.wide[!label.fits_on_a_phone] style={ "left:" (label.at) "%" } { (label.text) }
                    }
                }
                p.axes {
                    (self.x_label) ". "
                    (if self.x_is_linear { "The round trip's axis is logarithmic." } else { "Both axes are logarithmic." })
                }
                ul.key {
                    @for line in &lines {
                        li {
                            span class={ "c" (line.colour % COLOURS) @if line.dashed { " dashed" } } {}
                            (escaped(&line.name))
                        }
                    }
                    @if let Some(deadline) = self.deadline {
                        li {
                            span.deadline {} "deadline of " (Seconds(deadline))
                            @if drawn_deadline.is_none() {
                                (if up.percent(deadline) > 100.0 { ", above the plot" } else { ", below the plot" })
                            }
                        }
                    }
                    @if !self.misses.is_empty() { li { span.miss {} "misses" } }
                }
            }
        }
    }
}
