//! `CUDA_VISIBLE_DEVICES`, by which SLURM and Ray assign cards, and which Vulkan ignores.

use std::process::Command;

use super::Adapter;
use crate::{Error, Result};

const NVIDIA: u32 = 0x10de;

/// Keeps the cards that the variable names, in its order. If it is empty or `-1`, it names none.
pub(super) fn narrow(adapters: Vec<Adapter>) -> Result<Vec<Adapter>> {
    let Some(list) = std::env::var_os("CUDA_VISIBLE_DEVICES").filter(|_| !adapters.is_empty())
    else {
        return Ok(adapters);
    };
    let list = list.to_string_lossy();
    let refuse = |why: &str| {
        Error::device(format!("CUDA_VISIBLE_DEVICES is \"{list}\", {why}"))
            .with_help("name a card there by its UUID, or unset it and use --device gpu:N")
    };
    if matches!(list.trim(), "" | "-1") {
        return Err(refuse("which hides every GPU"));
    }
    let (cards, others): (Vec<_>, Vec<_>) =
        adapters.into_iter().partition(|adapter| adapter.inner.get_info().vendor == NVIDIA);
    if cards.is_empty() {
        return Ok(others);
    }
    let buses: Vec<_> = cards.iter().map(|card| card.inner.get_info().device_pci_bus_id).collect();
    let query = Command::new("nvidia-smi")
        .args(["--query-gpu=index,uuid,pci.bus_id,name", "--format=csv,noheader"])
        .output();
    let table = query
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    let by_bus = std::env::var("CUDA_DEVICE_ORDER").is_ok_and(|order| order == "PCI_BUS_ID");
    let chosen = choose(&list, &table, by_bus, &buses).map_err(refuse)?;
    Ok(chosen.into_iter().map(|index| cards[index].clone()).collect())
}

/// Finds each entry of `list` among the adapters' `buses`, through the `table` of nvidia-smi.
fn choose(
    list: &str,
    table: &str,
    by_bus: bool,
    buses: &[String],
) -> Result<Vec<usize>, &'static str> {
    let rows: Vec<[&str; 4]> = table
        .lines()
        .filter_map(|line| line.splitn(4, ", ").collect::<Vec<_>>().try_into().ok())
        .collect();
    // Unless told otherwise CUDA counts from the fastest card, and nvidia-smi by bus.
    let same_order = by_bus || rows.iter().all(|[.., name]| *name == rows[0][3]);
    let only_card = buses.len() == 1 && rows.len() <= 1;
    let find = |entry: &str| {
        let is_index = entry.parse::<usize>().is_ok();
        if only_card && entry == "0" {
            return Ok(0);
        } else if is_index && !same_order {
            return Err(
                "but the cards differ, so CUDA's numbers are ambiguous without CUDA_DEVICE_ORDER=PCI_BUS_ID",
            );
        }
        let named: Vec<_> = rows
            .iter()
            .filter(
                |[index, uuid, ..]| {
                    if is_index { *index == entry } else { uuid.starts_with(entry) }
                },
            )
            .collect();
        match named[..] {
            [_] if only_card => Ok(0),
            [[_, _, bus, _]] => buses
                .iter()
                .position(|own| address(own).is_some() && address(own) == address(bus))
                .ok_or("but no graphics driver reports that card's PCI address"),
            _ => Err("but nvidia-smi does not list exactly one such card"),
        }
    };
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(find).collect()
}

/// The numbers of a PCI address, which drivers pad and capitalise differently.
fn address(bus: &str) -> Option<Vec<u32>> {
    bus.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::choose;

    const TWINS: &str =
        "0, GPU-aaa1, 00000000:0A:00.0, H100\n1, GPU-aab2, 00000000:C1:00.0, H100\n";
    const MIXED: &str = "0, GPU-aaa1, 00000000:0A:00.0, T4\n1, GPU-aab2, 00000000:C1:00.0, H100\n";

    #[test]
    fn cards_are_found_by_index_or_uuid() {
        let buses = ["0000:c1:00.0", "0000:0a:00.0"].map(String::from);
        assert_eq!(choose("1", TWINS, false, &buses), Ok(vec![0]));
        assert_eq!(choose("0, 1", TWINS, false, &buses), Ok(vec![1, 0]));
        assert_eq!(choose("GPU-aaa", MIXED, false, &buses), Ok(vec![1]));
        assert_eq!(choose("1", MIXED, true, &buses), Ok(vec![0]));
        assert_eq!(choose("0", "", false, &[String::new()]), Ok(vec![0]));
    }

    #[test]
    fn ambiguity_is_refused() {
        let buses = ["0000:c1:00.0", "0000:0a:00.0"].map(String::from);
        for (list, table) in
            [("1", MIXED), ("GPU-aa", TWINS), ("2", TWINS), ("MIG-1", TWINS), ("0", "")]
        {
            assert!(choose(list, table, false, &buses).is_err(), "{list}");
        }
        assert!(choose("1", TWINS, false, &[String::new(), String::new()]).is_err());
    }
}
