//! What YuNet's outputs mean (W. Wu, H. Peng and S. Yu, "YuNet: A Tiny Millisecond-level Face
//! Detector", 2023), and how a face that was found several times is kept once.

use super::Face;
use super::warp::Point;

/// The pixels from one cell to the next, on each of its three grids.
pub(super) const STRIDES: [usize; 3] = [8, 16, 32];

/// Each grid's outputs, with their numbers for each cell: two scores, a box and five points.
pub(super) const OUTPUTS: [(&str, usize); 4] = [("cls", 1), ("obj", 1), ("bbox", 4), ("kps", 10)];

/// The least product of a face's two scores.
const THRESHOLD: f32 = 0.5;

/// Boxes show one face if they share this much of their union, or this much of the smaller.
const OF_UNION: f64 = 0.3;
const OF_SMALLER: f64 = 0.6;

/// Coordinates count from the picture's corner, not from its first pixel's centre.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Detection {
    pub score: f32,
    /// The top left and the bottom right.
    pub corners: [Point; 2],
    points: [Point; 5],
}

/// The faces on one grid, which has so many `columns`.
pub(super) fn decode(
    stride: usize,
    columns: usize,
    [classes, objects, boxes, points]: [&[f32]; 4],
) -> Vec<Detection> {
    let cells =
        classes.iter().zip(objects).zip(boxes.as_chunks::<4>().0).zip(points.as_chunks::<10>().0);
    let detections = cells.enumerate().filter_map(|(cell, (((class, object), bounds), points))| {
        let score = class * object;
        let place = |axis: usize, offset: f32| {
            ([cell % columns, cell / columns][axis] as f64 + f64::from(offset)) * stride as f64
        };
        (score >= THRESHOLD).then(|| Detection {
            score,
            corners: [-0.5, 0.5].map(|side| {
                [0, 1].map(|axis| place(axis, bounds[axis] + side * bounds[2 + axis].exp()))
            }),
            points: std::array::from_fn(|point| {
                [0, 1].map(|axis| place(axis, points[2 * point + axis]))
            }),
        })
    });
    detections.collect()
}

impl Detection {
    /// In a picture of which it was found in a tile at `corner`, after a `zoom`.
    pub fn placed(self, corner: [usize; 2], zoom: Point) -> Self {
        let place =
            |point: Point| [0, 1].map(|axis| (point[axis] + corner[axis] as f64) / zoom[axis]);
        Self { corners: self.corners.map(place), points: self.points.map(place), ..self }
    }

    fn shared(&self, other: &Self) -> f64 {
        let ([first, last], [other_first, other_last]) = (self.corners, other.corners);
        (0..2)
            .map(|axis| {
                (last[axis].min(other_last[axis]) - first[axis].max(other_first[axis])).max(0.0)
            })
            .product()
    }

    fn area(&self) -> f64 {
        self.shared(self)
    }

    /// To a hundredth of a pixel, so that a sheet holds it exactly.
    pub fn face(&self) -> Face {
        let [left, right, nose, mouth @ ..] =
            self.points.map(|point| point.map(|value| (100.0 * (value - 0.5)).round() / 100.0));
        Face { eyes: [left, right], nose: Some(nose), mouth: Some(mouth) }
    }
}

/// The surest detection of each face, from the largest face.
pub(super) fn suppress(mut all: Vec<Detection>) -> Vec<Detection> {
    all.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept: Vec<Detection> = Vec::new();
    for own in all {
        let is_same = |other: &Detection| {
            let shared = own.shared(other);
            shared > 0.0
                && shared
                    > (OF_UNION * (own.area() + other.area() - shared))
                        .min(OF_SMALLER * own.area().min(other.area()))
        };
        if !kept.iter().any(is_same) {
            kept.push(own);
        }
    }
    kept.sort_by(|a, b| b.area().total_cmp(&a.area()));
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_decodes_to_its_box_and_points() {
        let (mut classes, mut boxes, mut points) = ([0.9; 6], [0.0; 24], [0.0; 60]);
        classes[5] = 1.0;
        boxes[20..].copy_from_slice(&[0.5, 0.25, 2.0_f32.ln(), 0.0]);
        points[50..].copy_from_slice(&[0.0, -0.5, 1.0, -0.5, 0.5, 0.0, 0.25, 0.5, 0.75, 0.5]);
        let [found] = decode(16, 3, [&classes, &[0.52; 6], &boxes, &points])[..] else {
            panic!("not one face")
        };
        assert_eq!((found.score, found.corners), (0.52, [[24.0, 12.0], [56.0, 28.0]]));
        let expected = Face {
            eyes: [[65.5, 26.5], [73.5, 26.5]],
            nose: Some([69.5, 28.5]),
            mouth: Some([[67.5, 30.5], [71.5, 30.5]]),
        };
        assert_eq!(found.placed([100, 100], [2.0, 4.0]).face(), expected);
    }

    #[test]
    fn each_face_is_kept_once_and_its_neighbour_too() {
        let square = |score, left: f64, side: f64| Detection {
            score,
            corners: [[left, 0.0], [left + side, side]],
            points: [[0.0; 2]; 5],
        };
        let (face, again, part, neighbour) = (
            square(0.9, 0.0, 40.0),
            square(0.8, 10.0, 40.0),
            square(0.7, 5.0, 10.0),
            square(0.6, 30.0, 50.0),
        );
        assert_eq!(suppress(vec![part, again, neighbour, face]), [neighbour, face]);
    }
}
