package notify

const RiverVersion = riverVersion
