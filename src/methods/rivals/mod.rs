//! The methods that the two papers compare themselves with. Each tunes what the user leaves open on
//! held-out pairs, and then learns from all. `docs/rivals.md` describes them.

mod baker;
mod eigenfaces;
mod eigentransform;
mod examples;
mod liu;

pub use self::baker::Baker;
pub use self::eigentransform::Eigentransform;
pub use self::liu::Liu;
