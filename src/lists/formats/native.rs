//! stowage's own YAML lists.

use crate::error::Result;
use crate::lists::model::List;
use crate::yaml::{self, Node};

pub fn read(document: &Node, file: &str) -> Result<List> {
    yaml::from_node(document, file)
}
