from argparse import Namespace

from kpiwatch.launch import bring_up_to_date
from kpiwatch.selection import chosen_domains


def main(options: Namespace) -> int:
    """One domain's failure leaves the others running."""
    return max([bring_up_to_date(w, options.first, options.last, options.through) for w in chosen_domains(options)])
