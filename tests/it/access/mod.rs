//! Every identity at every method: the matrix, the canaries, revocation and the model.

mod canary;
mod cast;
mod matrix;
mod mixed;
mod model;
mod narrowing;
mod revocation;
mod rows;
mod targets;
mod ways_out;
