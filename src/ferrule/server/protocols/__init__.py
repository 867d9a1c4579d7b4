"""Each folder translates one wire format to and from the gateway's `Turn`."""
