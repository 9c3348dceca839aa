// The fields of each header, as "name:bits", with ":x" for hexadecimal, or ":mac", ":ip4" or ":ip6".
const CM_IDS = "Local comm id:32:x,Remote comm id:32:x";
const IPV6 = "Version:4,DSCP:6,ECN:2,Flow label:20:x,Payload length:16,Next header:8,Hop limit:8,";
const ERSPAN = "Version:4,VLAN:12,CoS:3,";
const LAYOUTS = {
  "Ethernet": "Destination:48:mac,Source:48:mac,EtherType:16:x",
  "VLAN": "Priority:3,DEI:1,VLAN id:12,EtherType:16:x",
  "Linux cooked": "Packet type:16,Link type:16,Address length:16,Address:48:mac,Unused:16,Protocol:16:x",
  "Linux cooked v2": "Protocol:16:x,Reserved:16,Interface:32,Link type:16,Packet type:8,Address length:8," +
    "Address:48:mac,Unused:16",
  "ERF": "Timestamp:64:x,Extended:1,Type:7,Flags:8:x,Record length:16,Loss counter:16,Wire length:16",
  "IPv4": "Version:4,Header words:4,DSCP:6,ECN:2,Total length:16,Id:16:x,Reserved:1,DF:1,MF:1," +
    "Fragment offset:13,TTL:8,Protocol:8,Checksum:16:x,Source:32:ip4,Destination:32:ip4",
  "IPv6": `${IPV6}Source:128:ip6,Destination:128:ip6`,
  "GRH": `${IPV6}Source GID:128:ip6,Destination GID:128:ip6`,
  "LRH": "VL:4,Version:4,SL:4,Reserved:2,Next header:2,DLID:16,Reserved:5,Length in words:11,SLID:16",
  "UDP": "Source port:16,Destination port:16,Length:16,Checksum:16:x",
  "GRE": "Has checksum:1,Has routing:1,Has key:1,Has sequence:1,Reserved:9,Version:3,Protocol:16:x",
  "GRE checksum": "Checksum:16:x,Reserved:16",
  "GRE key": "Key:32:x",
  "GRE sequence": "Sequence number:32",
  "ERSPAN II": `${ERSPAN}Encapsulation:2,Truncated:1,Session:10,Reserved:12,Index:20`,
  "ERSPAN III": `${ERSPAN}Bad or short:2,Truncated:1,Session:10,Timestamp:32,SGT:16,PDU:1,Frame type:5,` +
    "Hardware id:6,Egress:1,Granularity:2,Has platform header:1",
  "VXLAN": "Flags:8:x,Group or protocol:24:x,VNI:24,Reserved:8",
  "Geneve": "Version:2,Option words:6,OAM:1,Critical:1,Reserved:6,Protocol:16:x,VNI:24,Reserved:8",
  "BTH": "Opcode:8:x,Solicited:1,MigReq:1,Pad count:2,Version:4,P_Key:16:x,FECN:1,BECN:1,Reserved:6," +
    "Destination QP:24:x,AckReq:1,Reserved:7,PSN:24",
  "DETH": "Q_Key:32:x,Reserved:8,Source QP:24:x",
  "XRCETH": "Reserved:8,SRQ:24:x",
  "FETH": "Reserved:26,Selectivity:2,Placement type:4",
  "RETH": "Address:64:x,R_Key:32:x,DMA length:32",
  "AtomicETH": "Address:64:x,R_Key:32:x,Swap or add:64:x,Compare:64:x",
  "AETH": "Syndrome:8:x,MSN:24",
  "AtomicAckETH": "Original value:64:x",
  "ImmDt": "Immediate:32:x",
  "IETH": "R_Key:32:x",
  "ICRC": "ICRC:32:x",
  "MAD": "Base version:8,Class:8:x,Class version:8,Method:8:x,Status:16:x,Class specific:16:x," +
    "Transaction:64:x,Attribute:16:x,Reserved:16,Modifier:32:x",
  "CM REQ": "Local comm id:32:x,Reserved:32,Service id:64:x,CA GUID:64:x,Reserved:32,Q_Key:32:x,QPN:24:x," +
    "Responder resources:8,Local EECN:24,Initiator depth:8,Remote EECN:24,Remote CM timeout:5,Transport:2," +
    "Flow control:1,Starting PSN:24,Local CM timeout:5,Retry count:3,P_Key:16:x,MTU code:4,RDC exists:1," +
    "RNR retry count:3,CM retries:4,SRQ:1,Extended transport:3,Local LID:16,Remote LID:16,Local GID:128:ip6," +
    "Remote GID:128:ip6,Flow label:20:x,Reserved:6,Packet rate:6,Traffic class:8,Hop limit:8,SL:4," +
    "Subnet local:1,Reserved:3,ACK timeout:5,Reserved:3",
  "CM REP": `${CM_IDS},Q_Key:32:x,QPN:24:x,Reserved:8,EECN:24,Reserved:8,Starting PSN:24,Reserved:8,` +
    "Responder resources:8,Initiator depth:8,Target ACK delay:5,Failover:2,Flow control:1,RNR retry count:3," +
    "SRQ:1,Reserved:4,CA GUID:64:x",
  "CM REJ": `${CM_IDS},Message rejected:2,Reserved:6,Info length:7,Reserved:1,Reason:16`,
  "CM MRA": `${CM_IDS},Message:2,Reserved:6,Service timeout:5,Reserved:3`,
  "CM RTU": CM_IDS,
  "CM DREQ": `${CM_IDS},Remote QPN:24:x,Reserved:8`,
  "CM DREP": CM_IDS,
  "CM SIDR_REQ": "Request id:32:x,P_Key:16:x,Reserved:16,Service id:64:x",
  "CM SIDR_REP": "Request id:32:x,Status:8,Info length:8,Reserved:16,QPN:24:x,Reserved:8,Service id:64:x,Q_Key:32:x",
};

function fieldText(value, bits, form) {
  const hex = value.toString(16).padStart(Math.ceil(bits / 4), "0");
  if (form === "mac") return hex.match(/../g).join(":");
  if (form === "ip4") return hex.match(/../g).map((byte) => parseInt(byte, 16)).join(".");
  if (form === "ip6") return new URL(`http://[${hex.match(/..../g).join(":")}]`).hostname.slice(1, -1);
  return form === "x" ? `0x${hex}` : String(value);
}

// Pairs of a name and a value. The snap length may have cut the header.
function fieldsOf(name, hex) {
  const all = BigInt(`0x${hex}`);
  const fields = [];
  let left = hex.length * 4;
  for (const field of LAYOUTS[name]?.split(",") ?? []) {
    const [title, bits, form] = field.split(":");
    if (bits > left) break;
    left -= bits;
    fields.push([title, fieldText(BigInt.asUintN(Number(bits), all >> BigInt(left)), bits, form)]);
  }
  const rest = hex.slice(hex.length - Math.floor(left / 8) * 2);
  if (rest && !name.startsWith("CM ")) fields.push([name === "Payload" ? "Start" : "Bytes", rest.match(/.{1,8}/g).join(" ")]);
  return fields;
}

function headerTables({ headers, kind, label }) {
  return headers.split(";").filter(Boolean).map((header) => {
    const [given, hex] = header.split("=");
    const name = given === "MAD data" && kind === "cm" ? label : given;
    return html("table", { "data-header": name }, html("caption", {}, name),
      fieldsOf(name, hex).map(([title, value]) => html("tr", {}, html("th", {}, title), html("td", {}, value))));
  });
}
